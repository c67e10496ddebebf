// Multiplies packed strips, a block of registers at a time.
#include "engine/gemm_kernels.h"

#include "base/numbers.h"
#include "engine/gemm_prefetch.h"
#include "simd/functions.h"

// A block of registers is HIGH rows of up to WIDE vectors.
enum { HIGH = LANES == 16 ? 8 : 4, WIDE = 3, STRIP = STRIP_VECTORS * LANES };

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat sum, Dot dot) {
#ifdef SIMD_HAS_DOT_BF16
    if (dot == DOT_BF16)
        return v_dot_bf16(a, b, sum);
#endif
#ifdef SIMD_HAS_DOT_INT16
    if (dot == DOT_INT16 || dot == DOT_INT16_WINOGRAD)
        return v_dot_int16(a, b, sum);
#endif
#ifdef SIMD_HAS_DOT_INT16_UNFUSED
    if (dot == DOT_INT16_UNFUSED)
        return v_dot_int16_unfused(a, b, sum);
#endif
#ifdef SIMD_HAS_DOT_INT8
    if (dot == DOT_INT8)
        return v_dot_int8(a, b, sum);
#endif
    return v_fma(a, b, sum);
}

INLINE vfloat broadcast_word(const float *place) {
    int32_t word;
    memcpy(&word, place, sizeof word);
    return (vfloat)vi_set(word);
}

INLINE vfloat first_sum(const float *left_line, const float *right_strip, Dot dot) {
    if (dot == DOT_INT16_WINOGRAD)
        return (vfloat)((vuint)broadcast_word(left_line + OFFSET_WORD * LANES) +
                        (vuint)v_load(right_strip + OFFSET_WORD * LANES));
#ifdef SIMD_DOT_INT8_IS_UNSIGNED
    if (dot == DOT_INT8)
        return v_load(right_strip + OFFSET_WORD * LANES);
#endif
    return v_set(0);
}

INLINE vfloat scaled(vfloat sum, const float *left_line, const float *right_strip, Dot dot) {
    if (!dot_is_integer(dot))
        return sum;
    return v_from_int((vint)sum) * left_line[SCALE_WORD * LANES] * v_load(right_strip + SCALE_WORD * LANES);
}

INLINE void store_sums(const Gemm *block, float *out, size_t count, vfloat sums) {
    if (block->add || block->subtract)
        sums = v_fma(sums, v_set(block->subtract ? -1 : 1), v_load_some(out, count, 0));
    v_store_some(out, count, sums);
}

INLINE void add_word(const float *left, const float *right, vfloat *sums, int wide, Dot dot) {
    UNROLL
    for (int i = 0; i < HIGH * wide; i++)
        sums[i] = multiply_add(broadcast_word(left + i / wide), v_load(right + i % wide * STRIP), sums[i], dot);
}

INLINE void add_winograd_round(const float *left, const float *right, vfloat *sums, int wide) {
#ifdef SIMD_HAS_DOT_INT16_WINOGRAD
    UNROLL
    for (size_t word = 0; word < WINOGRAD_ROUND; word += WINOGRAD_STEP) {
        const float *a = left + word * LANES, *b = right + word * LANES;
        UNROLL
        for (int i = 0; i < HIGH * wide; i++) {
            const float *line = a + i / wide, *strip = b + i % wide * STRIP;
            sums[i] = v_dot_int16(v_add_int16(broadcast_word(line), v_load(strip + LANES)),
                                  v_add_int16(broadcast_word(line + LANES), v_load(strip)), sums[i]);
            if (word + 2 < WINOGRAD_ROUND)
                sums[i] = v_dot_int16(broadcast_word(line + 2 * LANES), v_load(strip + 2 * LANES), sums[i]);
        }
    }
#endif
}

INLINE void add_round(const float *left, const float *right, vfloat *sums, int wide, Dot dot) {
    if (dot == DOT_INT16_WINOGRAD) {
        add_winograd_round(left, right, sums, wide);
        return;
    }
    UNROLL_BY(1)
    for (size_t word = 0; word < ROUND_WORDS; word++)
        add_word(left + word * LANES, right + word * LANES, sums, wide, dot);
}

// Sums `words` words of HIGH lines of the left and `wide` strips of the right.
typedef void RegisterKernel(const float *left, const float *right, size_t words, Prefetch prefetch, vfloat *sums);

INLINE void sum_in_registers(const float *left, const float *right, size_t words, Prefetch prefetch, vfloat *result,
                             int wide, Dot dot) {
    vfloat sums[HIGH * WIDE];
    UNROLL
    for (int i = 0; i < HIGH * wide; i++)
        sums[i] = first_sum(left + i / wide, right + i % wide * STRIP, dot);

    const float *const end = left + words * LANES;
    for (size_t rounds = words / ROUND_WORDS; rounds; rounds--) {
        prefetch_line(&prefetch.left);
        prefetch_line(&prefetch.right);
        add_round(left, right, sums, wide, dot);
        left += ROUND_WORDS * LANES;
        right += ROUND_WORDS * LANES;
    }
    const bool has_whole_rounds = dot != DOT_F32 && LANES % ROUND_WORDS == 0;
    for (; !has_whole_rounds && left < end; left += LANES, right += LANES)
        add_word(left, right, sums, wide, dot);

    UNROLL
    for (int i = 0; i < HIGH * wide; i++)
        result[i] = sums[i];
}

INLINE void multiply_registers(const Gemm *block, float *const *out, size_t row, size_t column, size_t wide, Dot dot,
                               RegisterKernel *kernel, Prefetch prefetch) {
    const float *left = (const float *)block->left.data + row / LANES * STRIP + row % LANES;
    const float *right = (const float *)block->right.data + column * STRIP_VECTORS;
    UNROLL
    for (size_t i = 0; i < HIGH * wide; i++)
        __builtin_prefetch(out[i / wide] + column + i % wide * LANES, 1);

    vfloat sums[HIGH * WIDE];
    kernel(left, right, strip_words(block->depth, dot, LANES), prefetch, sums);

    const size_t rows = min_u64(block->rows - row, HIGH), columns = block->columns - column;
    if (rows == HIGH && columns >= wide * LANES && !block->subtract) { // nearly always, and with no branches
        if (block->add) {
            UNROLL
            for (size_t i = 0; i < HIGH * wide; i++) {
                float *place = out[i / wide] + column + i % wide * LANES;
                v_store(place, v_load(place) + scaled(sums[i], left + i / wide, right + i % wide * STRIP, dot));
            }
            return;
        }
        UNROLL
        for (size_t i = 0; i < HIGH * wide; i++)
            v_store(out[i / wide] + column + i % wide * LANES,
                    scaled(sums[i], left + i / wide, right + i % wide * STRIP, dot));
        return;
    }
    for (size_t i = 0; i < rows; i++) {
        UNROLL
        for (size_t strip = 0; strip < wide; strip++) {
            const size_t count = strip + 1 < wide ? LANES : min_u64(columns - strip * LANES, LANES);
            store_sums(block, out[i] + column + strip * LANES, count,
                       scaled(sums[i * wide + strip], left + i, right + strip * STRIP, dot));
        }
    }
}

INLINE void multiply_as(const Gemm *block, Dot dot, RegisterKernel *const kernels[WIDE]) {
    // An unfused product needs a register of its own, and Winograd's needs several.
    const size_t widest = dot == DOT_INT16_UNFUSED || dot == DOT_INT16_WINOGRAD ? WIDE - 1 : WIDE;
    Pending of_right = pending_lines(block->upcoming, 0, block->upcoming_lines);
    for (size_t row = 0; row < block->rows; row += HIGH) {
        float *out[HIGH]; // rows beyond the last repeat it, and are only prefetched
        for (size_t i = 0; i < HIGH; i++)
            out[i] = gemm_out_row(block, min_u64(row + i, block->rows - 1));

        Pending of_left = pending_lines(block->left.data, row + LANES, block->left.packed_lines ? HIGH : 0);
        for (size_t column = 0; column < block->columns;) {
            if (block->lower && block->right.first + column >= block->left.first + row + HIGH)
                break;
            // Four vectors go as two and two, since one alone would wait for its loads.
            const size_t vectors = divide_up(block->columns - column, LANES);
            const size_t wide = vectors == 4 ? 2 : min_u64(vectors, widest);
            const Prefetch prefetch = {.left = take_pending(&of_left, block->left.data),
                                       .right = take_pending(&of_right, block->left.data)};
            if (wide == 3)
                multiply_registers(block, out, row, column, 3, dot, kernels[2], prefetch);
            else if (wide == 2)
                multiply_registers(block, out, row, column, 2, dot, kernels[1], prefetch);
            else
                multiply_registers(block, out, row, column, 1, dot, kernels[0], prefetch);
            column += wide * LANES;
        }
    }
}

// Each innermost loop has a function to itself. Where anything else needs registers, GCC spills the sums.
#define DEFINE_REGISTER_KERNEL(name, wide, dot)                                                              \
    static __attribute__((noinline)) void name##_##wide(const float *left, const float *right, size_t words, \
                                                        Prefetch prefetch, vfloat *sums) {                   \
        sum_in_registers(left, right, words, prefetch, sums, wide, dot);                                     \
    }
#define DEFINE_MULTIPLY(name, dot)                                                       \
    DEFINE_REGISTER_KERNEL(name, 1, dot)                                                 \
    DEFINE_REGISTER_KERNEL(name, 2, dot)                                                 \
    DEFINE_REGISTER_KERNEL(name, 3, dot)                                                 \
    static void name(const Gemm *block) {                                                \
        const Gemm own = *block; /* which the stores cannot alias */                     \
        multiply_as(&own, dot, (RegisterKernel *const[]){name##_1, name##_2, name##_3}); \
    }

DEFINE_MULTIPLY(multiply_f32, DOT_F32)
#ifdef SIMD_HAS_DOT_BF16
DEFINE_MULTIPLY(multiply_bf16, DOT_BF16)
#endif
#ifdef SIMD_HAS_DOT_INT16
DEFINE_MULTIPLY(multiply_int16, DOT_INT16)
#endif
#ifdef SIMD_HAS_DOT_INT16_UNFUSED
DEFINE_MULTIPLY(multiply_int16_unfused, DOT_INT16_UNFUSED)
#endif
#ifdef SIMD_HAS_DOT_INT16_WINOGRAD
DEFINE_MULTIPLY(multiply_int16_winograd, DOT_INT16_WINOGRAD)
#endif
#ifdef SIMD_HAS_DOT_INT8
DEFINE_MULTIPLY(multiply_int8, DOT_INT8)
#endif

static const float *line_of(Operand operand, size_t line) {
    return (const float *)operand.data +
           (operand.line_offsets ? operand.line_offsets[line] : line * operand.line_stride);
}

// Plain dot products. Packing a line of the right operand would cost more than these few products with it.
static void multiply_few_rows(const Gemm *block) {
    enum { TOGETHER = 2 };
    const float *left[FEW_ROWS]; // rows and columns beyond the last repeat it
    for (size_t row = 0; row < FEW_ROWS; row++)
        left[row] = line_of(block->left, min_u64(row, block->rows - 1));

    for (size_t column = 0; column < block->columns; column += TOGETHER) {
        const float *right[TOGETHER] = {line_of(block->right, column),
                                        line_of(block->right, min_u64(column + 1, block->columns - 1))};
        vfloat sums[FEW_ROWS * TOGETHER] = {0};
        EACH_VECTOR(block->depth, UNROLL for (size_t i = 0; i < FEW_ROWS * TOGETHER; i++) sums[i] =
                                      v_fma(LOAD(left[i / TOGETHER]), LOAD(right[i % TOGETHER]), sums[i]));

        float totals[FEW_ROWS * TOGETHER];
        UNROLL
        for (size_t i = 0; i < FEW_ROWS * TOGETHER; i++)
            totals[i] = i / TOGETHER < block->rows ? v_sum_lanes(sums[i]) : 0;
        for (size_t row = 0; row < block->rows; row++) {
            float *out = gemm_out_row(block, row) + column;
            for (size_t i = 0; i < min_u64(TOGETHER, block->columns - column); i++) {
                const float total = totals[row * TOGETHER + i];
                out[i] = (block->add || block->subtract ? out[i] : 0) + (block->subtract ? -total : total);
            }
        }
    }
}

const GemmKernels SIMD_NAME(gemm_kernels) = {
    .lanes = LANES,
    .multiply[DOT_F32] = multiply_f32,
#ifdef SIMD_HAS_DOT_BF16
    .multiply[DOT_BF16] = multiply_bf16,
#endif
#ifdef SIMD_HAS_DOT_INT16
    .multiply[DOT_INT16] = multiply_int16,
#endif
#ifdef SIMD_HAS_DOT_INT16_UNFUSED
    .multiply[DOT_INT16_UNFUSED] = multiply_int16_unfused,
#endif
#ifdef SIMD_HAS_DOT_INT16_WINOGRAD
    .multiply[DOT_INT16_WINOGRAD] = multiply_int16_winograd,
#endif
#ifdef SIMD_HAS_DOT_INT8
    .multiply[DOT_INT8] = multiply_int8,
#endif
    .multiply_few_rows = multiply_few_rows,
};

// Cuts a GEMM into blocks: part of the right operand stays packed in a core's cache while the left streams past.
#include "engine/gemm.h"

#include "base/numbers.h"
#include "engine/gemm_kernels.h"
#include "engine/packed.h"

#include <assert.h>
#include <string.h>

DISPATCH_TABLE(GemmKernels, gemm_kernels);
DISPATCH_TABLE(PackingKernels, packing_kernels);

enum {
    RIGHT_STRIPS = 36, // of a panel, which stays in the second-level cache
    LEFT_LINES = 64,
    // What is decoded at a time: lines of an operand's rows; lines and depths of its columns; values for few rows.
    DECODED_LINES = 16,
    DECODED_COLUMNS = 96,
    DECODED_DEPTH = 32,
    FEW_ROWS_DECODED_VALUES = 8192,
    LEAST_INTEGER_DEPTH = 256, // below this, finding and applying scales costs most of what integers gain
};

// An F32 operand whose data starts at this line and depth.
static Operand operand_from(Operand operand, size_t line, size_t k) {
    size_t start = k * operand.depth_stride;
    if (operand.line_offsets)
        operand.line_offsets += operand.first + line;
    else
        start += (operand.first + line) * operand.line_stride;
    operand.data = (const float *)operand.data + start;
    return operand;
}

// The pieces are gathered first, because a decoder takes many blocks at once. The next `pieces` are fetched meanwhile.
static void decode_pieces(Operand operand, size_t start, size_t stride, size_t pieces, size_t length, char *gathered,
                          float *values, Isa isa) {
    const char *from = (const char *)operand.data + type_bytes(operand.type, start);
    const size_t size = type_bytes(operand.type, length), step = type_bytes(operand.type, stride);
    for (size_t i = 0; i < pieces; i++) {
        memcpy(gathered + i * size, from + i * step, size);
        const uintptr_t ahead = (uintptr_t)from + (i + pieces) * step; // may be past the end
        for (size_t byte = 0; byte < size; byte += CACHE_LINE)
            __builtin_prefetch((const char *)(ahead + byte), 0, 2); // NOLINT(performance-no-int-to-ptr)
    }
    quant_decode(isa, operand.type, gathered, values, pieces * length);
}

static bool pack_encoded_rows(Operand operand, size_t k, StripLayout layout, float *packed, Worker *worker) {
    char *gathered = worker_scratch(worker, type_bytes(operand.type, DECODED_LINES * layout.depth));
    float *values = worker_scratch(worker, DECODED_LINES * layout.depth * sizeof(float));
    TRY(gathered && values);

    for (size_t done = 0, lines = layout.lines; done < lines; done += DECODED_LINES) {
        layout.lines = min_u64(DECODED_LINES, lines - done);
        decode_pieces(operand, (operand.first + done) * operand.line_stride + k, operand.line_stride, layout.lines,
                      layout.depth, gathered, values, worker->isa);
        packing_kernels[worker->isa]->pack(operand_of_rows(values, layout.depth), layout,
                                           packed + done * STRIP_VECTORS);
    }
    worker->scratch_in_use -= 2;
    return true;
}

// Here a block spans lines, so whole blocks are decoded at each depth, and a group of lines is packed from those.
static bool pack_encoded_columns(Operand operand, size_t k, StripLayout layout, float *packed, Worker *worker) {
    const size_t block = type_traits(operand.type)->block_weights, group = round_up(DECODED_COLUMNS, block);
    char *gathered = worker_scratch(worker, type_bytes(operand.type, DECODED_DEPTH * (group + block)));
    float *values = worker_scratch(worker, layout.depth * (group + block) * sizeof(float));
    TRY(gathered && values);

    for (size_t done = 0, lines = layout.lines; done < lines; done += group) {
        const size_t first = operand.first + done, skipped = first % block;
        layout.lines = min_u64(group, lines - done);
        const size_t length = round_up(skipped + layout.lines, block);
        for (size_t depth = 0; depth < layout.depth; depth += DECODED_DEPTH)
            decode_pieces(operand, (k + depth) * operand.depth_stride + first - skipped, operand.depth_stride,
                          min_u64(DECODED_DEPTH, layout.depth - depth), length, gathered, values + depth * length,
                          worker->isa);
        const Operand decoded = {.data = values + skipped, .line_stride = 1, .depth_stride = max_u64(length, 2)};
        packing_kernels[worker->isa]->pack(length > 1 ? decoded : operand_of_rows(values, layout.depth), layout,
                                           packed + done * STRIP_VECTORS);
    }
    worker->scratch_in_use -= 2;
    return true;
}

static bool pack(Operand operand, size_t line, size_t k, StripLayout layout, float *packed, Worker *worker) {
    if (operand.type == TYPE_F32) {
        packing_kernels[worker->isa]->pack(operand_from(operand, line, k), layout, packed);
        return true;
    }
    operand.first += line;
    if (operand.depth_stride == 1)
        return pack_encoded_rows(operand, k, layout, packed, worker);
    return pack_encoded_columns(operand, k, layout, packed, worker);
}

// A PackedMatrix has the strips of all its lines for one segment of the depth, then those for the next.
static size_t strip_start(size_t all_lines, size_t line, size_t k, Dot dot) {
    return (k / segment_depth(dot) * round_up(all_lines, PACKED_LINE_STEP) + line) * STRIP_VECTORS;
}

size_t packed_floats(const PackedMatrix *matrix) {
    return strip_start(matrix->lines, 0, round_up(matrix->depth, segment_depth(matrix->dot)), matrix->dot);
}

bool packed_fill(const PackedMatrix *matrix, OperandSide side, Operand source, size_t first, size_t count,
                 Worker *worker) {
    assert(first % PACKED_LINE_STEP == 0);
    const Dot dot = matrix->dot;
    for (size_t k = 0; k < matrix->depth; k += segment_depth(dot)) {
        const StripLayout layout = {.lines = count,
                                    .depth = min_u64(segment_depth(dot), matrix->depth - k),
                                    .dot = dot,
                                    .side = side,
                                    .rotated = dot == DOT_INT8};
        TRY(pack(source, 0, k, layout, matrix->strips + strip_start(matrix->lines, first, k, dot), worker));
    }
    return true;
}

static const float *packed_strips(Operand operand, size_t line, size_t k, Dot dot) {
    return (const float *)operand.data + strip_start(operand.packed_lines, operand.first + line, k, dot);
}

// Packs into `scratch`, unless the operand is packed already.
static const float *strips_of(Operand operand, size_t line, size_t k, StripLayout layout, float *scratch,
                              Worker *worker) {
    if (operand.packed_lines)
        return packed_strips(operand, line, k, layout.dot);
    return pack(operand, line, k, layout, scratch, worker) ? scratch : NULL;
}

// Adds the terms from `k` on, for columns and a depth that fit the packed strips.
static bool multiply_panel(const Gemm *panel, size_t k, Dot dot, float *left, float *right, Worker *worker) {
    const StripLayout of_right = {.lines = panel->columns, .depth = panel->depth, .dot = dot, .side = RIGHT_OPERAND};
    Gemm block = *panel;
    TRY(block.right.data = strips_of(panel->right, 0, k, of_right, right, worker));

    for (size_t row = 0; row < panel->rows; row += LEFT_LINES) {
        if (row)
            gemm_skip_to(&block, LEFT_LINES, 0);
        block.rows = min_u64(LEFT_LINES, panel->rows - row);
        if (gemm_is_left_out(&block))
            continue;
        const StripLayout of_left = {.lines = block.rows, .depth = block.depth, .dot = dot, .side = LEFT_OPERAND};
        TRY(block.left.data = strips_of(panel->left, row, k, of_left, left, worker));
        if (panel->upcoming) { // each block of rows fetches its share
            const size_t first = panel->columns * row / panel->rows;
            block.upcoming = panel->upcoming + first * STRIP_VECTORS;
            block.upcoming_lines = panel->columns * (row + block.rows) / panel->rows - first;
        }
        gemm_kernels[worker->isa]->multiply[dot](&block);
    }
    return true;
}

bool gemm_run_with(const Gemm *gemm, Dot dot, Worker *worker) {
    assert(gemm->left.type == TYPE_F32 && isa_has_dot(worker->isa, dot));
    if (!gemm->depth && !gemm->add && !gemm->subtract)
        for (size_t row = 0; row < gemm->rows; row++)
            memset(gemm_out_row(gemm, row), 0, gemm->columns * sizeof(float));

    const size_t widest = RIGHT_STRIPS * gemm_kernels[worker->isa]->lanes, deepest = segment_depth(dot);
    float *left = worker_scratch(worker, (LEFT_LINES + widest) * STRIP_VECTORS * sizeof(float));
    TRY(left);
    float *right = left + LEFT_LINES * STRIP_VECTORS;

    for (size_t column = 0; gemm->rows && column < gemm->columns; column += widest) {
        Gemm panel = *gemm;
        gemm_skip_to(&panel, 0, column);
        panel.columns = min_u64(widest, gemm->columns - column);
        for (size_t k = 0; k < gemm->depth; k += deepest) {
            panel.depth = min_u64(deepest, gemm->depth - k);
            panel.add = gemm->add || k > 0;
            const bool goes_on_packed = panel.right.packed_lines && k + deepest < gemm->depth;
            panel.upcoming = goes_on_packed ? packed_strips(panel.right, 0, k + deepest, dot) : NULL;
            TRY(multiply_panel(&panel, k, dot, left, right, worker));
        }
    }
    worker->scratch_in_use--;
    return true;
}

// As in generation. Each weight is decoded once, into the first-level cache, and nothing is packed.
static bool run_few_rows(const Gemm *gemm, Worker *worker) {
    const Operand right = gemm->right;
    const bool is_encoded = right.type != TYPE_F32;
    const size_t together = is_encoded ? max_u64(FEW_ROWS_DECODED_VALUES / gemm->depth, 2) : gemm->columns;
    float *values = is_encoded ? worker_scratch(worker, together * gemm->depth * sizeof(float)) : NULL;
    TRY(values || !is_encoded);

    for (size_t column = 0; column < gemm->columns; column += together) {
        Gemm block = *gemm;
        gemm_skip_to(&block, 0, column);
        block.columns = min_u64(together, gemm->columns - column);
        block.left = operand_from(block.left, 0, 0);
        if (is_encoded)
            quant_decode(worker->isa, right.type,
                         (const char *)right.data + type_bytes(right.type, block.right.first * right.line_stride),
                         values, block.columns * gemm->depth);
        block.right = is_encoded ? operand_of_rows(values, gemm->depth) : operand_from(block.right, 0, 0);
        gemm_kernels[worker->isa]->multiply_few_rows(&block);
    }
    worker->scratch_in_use -= is_encoded;
    return true;
}

Dot gemm_choose_dot(Precision precision, size_t depth, Isa isa) {
    static const Dot choices[][DOT_COUNT] = {
        [PRECISION_F32] = {DOT_F32},
        [PRECISION_INT16] = {DOT_INT16_WINOGRAD, DOT_INT16, DOT_INT16_UNFUSED, DOT_F32},
        [PRECISION_BF16] = {DOT_BF16, DOT_F32},
        [PRECISION_INT8] = {DOT_INT8, DOT_INT16, DOT_INT16_UNFUSED, DOT_BF16, DOT_F32},
    };
    if (depth < LEAST_INTEGER_DEPTH && precision != PRECISION_BF16)
        precision = precision == PRECISION_INT8 ? PRECISION_BF16 : PRECISION_F32;

    const Dot *dot = choices[precision];
    while (!isa_has_dot(isa, *dot))
        dot++;
    return *dot;
}

bool gemm_run(const Gemm *gemm, Worker *worker) {
    const bool has_rows = gemm->left.depth_stride == 1 && gemm->right.depth_stride == 1;
    const bool decodes_in_runs = gemm->right.type == TYPE_F32 || gemm->right.line_stride == gemm->depth;
    const bool has_few_rows = gemm->rows && gemm->rows <= FEW_ROWS && !gemm->is_tile;
    if (has_few_rows && has_rows && decodes_in_runs && gemm->depth >= LEAST_INTEGER_DEPTH)
        return run_few_rows(gemm, worker);
    return gemm_run_with(gemm, gemm_choose_dot(gemm->precision, gemm->depth, worker->isa), worker);
}

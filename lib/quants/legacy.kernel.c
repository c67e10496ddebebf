// Q4_0, Q4_1, Q5_0, Q5_1 and Q8_0: 32 weights under one half-precision scale.
#include "quants/scalar.h"

#include <math.h>

// Without importance these formats have one right answer, defined by each float operation of the rounding below.

// A reciprocal that overflows leaves every code at its zero bits.
INLINE vmask usable_inverse(vfloat scale, vfloat *inverse) {
    *inverse = v_select(v_equal(scale, v_set(0)), v_set(0), 1 / scale);
    const vmask usable = v_less(v_abs(*inverse), v_set(INFINITY));
    *inverse = v_select(usable, *inverse, v_set(0));
    return usable;
}

// The first weight of the largest magnitude.
INLINE vfloat first_extreme(const vfloat *x) {
    const Range range = range_of(x, 32);
    if (!v_mask_bits(v_equal(range.low, -range.high)))
        return farther_from_zero(range.low, range.high);
    vfloat extreme = v_set(0);
    for (int i = 0; i < 32; i++)
        extreme = farther_from_zero(extreme, x[i]);
    return extreme;
}

INLINE void round_plainly(const Format *format, const vfloat *x, Block *block) {
    const Range range = format->has_offset ? range_of(x, 32) : (Range){0};
    const vfloat scale =
        format->has_offset ? (range.high - range.low) / format->highest : first_extreme(x) / format->lowest;
    vfloat inverse;
    const vfloat shift = v_select(usable_inverse(scale, &inverse), v_set(0.5F - format->lowest), v_set(0));
    block->scale = half_bits(scale);
    block->offset = half_bits(range.low);
    UNROLL_BY(8)
    for (int i = 0; i < 32; i++)
        block->code[i] =
            vi_min(v_to_int((x[i] - range.low) * inverse + shift), vi_set((int)(format->highest - format->lowest)));
}

// Bytes 0-1 scale; 2-17 codes, weights 0-15 in the low nibbles.
static const Format q4_0_format = {.weights = 32, .group_weights = 32, .lowest = -8, .highest = 7};
static const Tuning q4_0_tuning = {{{4, 0, -1.5F, 1.5F}, {16, 0, -2.1F, 3.3F}, {48, 1, -2.1F, 4.2F}}};
INLINE void q4_0_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    nibble_codes(bits, 2, 16, block, 32);
}
static void q4_0_round(const vfloat *x, Block *block) { round_plainly(&q4_0_format, x, block); }
DEFINE_SCALAR_STAGES(Q4_0, q4_0, 18, q4_0_round);

// Bytes 0-1 scale; 2-3 offset; 4-19 codes.
static const Format q4_1_format = {.weights = 32, .group_weights = 32, .highest = 15, .has_offset = true};
static const Tuning q4_1_tuning = {{{4, 1, -0.6F, 0.8F}, {20, 1, -0.8F, 0.95F}, {96, 2, -1.1F, 1.2F}}};
INLINE void q4_1_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    half_field(bits, 2, &block->offset);
    nibble_codes(bits, 4, 16, block, 32);
}
static void q4_1_round(const vfloat *x, Block *block) { round_plainly(&q4_1_format, x, block); }
DEFINE_SCALAR_STAGES(Q4_1, q4_1, 20, q4_1_round);

// Four bytes of fifth bits in weight order, then sixteen of nibbles.
INLINE void five_bit_codes(Bits bits, int byte, Block *block) {
    UNROLL
    for (int i = 0; i < 32; i++) {
        dealt_part(bits, byte + 4, 16, 4, block->code, i, 0);
        dealt_part(bits, byte, 1, 1, block->code, i, 4);
    }
}

// Bytes 0-1 scale; 2-21 codes.
static const Format q5_0_format = {.weights = 32, .group_weights = 32, .lowest = -16, .highest = 15};
static const Tuning q5_0_tuning = {{{4, 0, -2.2F, 1.5F}, {16, 1, -5.0F, 2.4F}, {48, 1, -5.9F, 3.7F}}};
INLINE void q5_0_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    five_bit_codes(bits, 2, block);
}
static void q5_0_round(const vfloat *x, Block *block) { round_plainly(&q5_0_format, x, block); }
DEFINE_SCALAR_STAGES(Q5_0, q5_0, 22, q5_0_round);

// Bytes 0-1 scale; 2-3 offset; 4-23 codes.
static const Format q5_1_format = {.weights = 32, .group_weights = 32, .highest = 31, .has_offset = true};
static const Tuning q5_1_tuning = {{{4, 1, -0.9F, 0.7F}, {20, 1, -1.3F, 0.85F}, {96, 2, -2.2F, 1.1F}}};
INLINE void q5_1_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    half_field(bits, 2, &block->offset);
    five_bit_codes(bits, 4, block);
}
static void q5_1_round(const vfloat *x, Block *block) { round_plainly(&q5_1_format, x, block); }
DEFINE_SCALAR_STAGES(Q5_1, q5_1, 24, q5_1_round);

// Bytes 0-1 scale; 2-33 signed levels. Level -128 is never written: llama.cpp's dot products negate levels.
static const Format q8_0_format = {.weights = 32, .group_weights = 32, .lowest = -127, .highest = 127};
static const Tuning q8_0_tuning = {{{4, 0, -4.0F, 0.5F}, {8, 0, -8.0F, 0.5F}, {48, 1, -20.0F, 1.5F}}};
INLINE void q8_0_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    signed_bytes_field(bits, 2, block->code, 32, -127);
}
static void q8_0_round(const vfloat *x, Block *block) {
    const Range range = range_of(x, 32);
    const vfloat scale = v_max(v_abs(range.low), v_abs(range.high)) / 127;
    vfloat inverse;
    usable_inverse(scale, &inverse);
    block->scale = half_bits(scale);
    UNROLL_BY(8)
    for (int i = 0; i < 32; i++) {
        // Adding the float just under a half and truncating rounds ties away from zero.
        const vfloat position = x[i] * inverse;
        block->code[i] = v_to_int(position + v_flip_sign(v_set(0x1.fffffep-2F), v_sign_bit(position))) + 127;
    }
}
DEFINE_SCALAR_STAGES(Q8_0, q8_0, 34, q8_0_round);

// Q2_K to Q6_K: 256 weights in groups, whose scales and offsets are small multiples of the block's.
#include "quants/scalar.h"

// Bytes 0-15 group scales in the low nibbles and offsets in the high; 16-79 codes; 80-81 scale; 82-83 offset.
static const Format q2_k_format = {.weights = 256,
                                   .group_weights = 16,
                                   .highest = 3,
                                   .scale = SCALE_MULTIPLIED,
                                   .has_offset = true,
                                   .multiplier = {0, 1, 15}};
static const Tuning q2_k_tuning = {
    {{4, 0, -0.3F, 0.9F}, {16, 0, -0.3F, 1.2F}, {64, 1, -0.6F, 1.3F}}, .headroom = 0.95F, .unshrink = 0.5F};
INLINE void q2_k_layout(Bits bits, Block *block) {
    UNROLL
    for (int group = 0; group < 16; group++) {
        field(bits, 8 * group, 4, &block->group_scale[group]);
        field(bits, 8 * group + 4, 4, &block->group_offset[group]);
    }
    UNROLL
    for (int i = 0; i < 256; i++)
        dealt_part(bits, 16, 32, 2, block->code, i, 0);
    half_field(bits, 80, &block->scale);
    half_field(bits, 82, &block->offset);
}
DEFINE_SCALAR_STAGES(Q2_K, q2_k, 84, NULL);

// Bytes 0-31 the codes' third bits; 32-95 their low two; 96-103 the group scales' low four bits; 104-107 their high
// two; 108-109 scale.
static const Format q3_k_format = {.weights = 256,
                                   .group_weights = 16,
                                   .lowest = -4,
                                   .highest = 3,
                                   .scale = SCALE_MULTIPLIED,
                                   .multiplier = {-32, 1, 63}};
static const Tuning q3_k_tuning = {
    {{4, 0, -1.0F, 1.8F}, {12, 0, -1.2F, 3.3F}, {32, 1, -1.4F, 4.5F}}, .headroom = 1.15F, .unshrink = 0.5F};
INLINE void q3_k_layout(Bits bits, Block *block) {
    UNROLL
    for (int i = 0; i < 256; i++) {
        dealt_part(bits, 32, 32, 2, block->code, i, 0);
        dealt_part(bits, 0, 32, 1, block->code, i, 2);
    }
    UNROLL
    for (int group = 0; group < 16; group++) {
        dealt_part(bits, 96, 8, 4, block->group_scale, group, 0);
        dealt_part(bits, 104, 4, 2, block->group_scale, group, 4);
    }
    half_field(bits, 108, &block->scale);
}
DEFINE_SCALAR_STAGES(Q3_K, q3_k, 110, NULL);

// Bytes 0-1 scale; 2-3 offset; 4-7 the first four group scales and 8-11 their offsets, six bits each. The other four
// groups have their low nibbles in bytes 12-15, and their top bits in what bytes 4-11 leave free.
INLINE void six_bit_scales_and_offsets(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    half_field(bits, 2, &block->offset);
    UNROLL
    for (int i = 0; i < 8; i++) {
        vint *values = i < 4 ? block->group_scale : block->group_offset;
        field(bits, 8 * (4 + i), 6, &values[i % 4]);
        field(bits, dealt_bit(12, 4, 4, i), 4, &values[4 + i % 4]);
        field_part(bits, 8 * (4 + i) + 6, 2, &values[4 + i % 4], 4);
    }
}

// Bytes 0-15 scales and offsets; 16-143 codes.
static const Format q4_k_format = {.weights = 256,
                                   .group_weights = 32,
                                   .highest = 15,
                                   .scale = SCALE_MULTIPLIED,
                                   .has_offset = true,
                                   .multiplier = {0, 1, 63}};
static const Tuning q4_k_tuning = {{{8, 0, -0.7F, 0.9F}, {24, 0, -0.8F, 1.0F}, {96, 1, -1.1F, 1.3F}},
                                   .headroom = 1.05F};
INLINE void q4_k_layout(Bits bits, Block *block) {
    six_bit_scales_and_offsets(bits, block);
    nibble_codes(bits, 16, 32, block, 256);
}
DEFINE_SCALAR_STAGES(Q4_K, q4_k, 144, NULL);

// Bytes 0-15 scales and offsets; 16-47 the codes' fifth bits; 48-175 their low four.
static const Format q5_k_format = {.weights = 256,
                                   .group_weights = 32,
                                   .highest = 31,
                                   .scale = SCALE_MULTIPLIED,
                                   .has_offset = true,
                                   .multiplier = {0, 1, 63}};
static const Tuning q5_k_tuning = {{{8, 0, -1.2F, 0.85F}, {24, 0, -1.4F, 0.85F}, {96, 1, -2.3F, 1.0F}},
                                   .headroom = 1.075F};
INLINE void q5_k_layout(Bits bits, Block *block) {
    six_bit_scales_and_offsets(bits, block);
    UNROLL
    for (int i = 0; i < 256; i++) {
        dealt_part(bits, 48, 32, 4, block->code, i, 0);
        dealt_part(bits, 16, 32, 1, block->code, i, 4);
    }
}
DEFINE_SCALAR_STAGES(Q5_K, q5_k, 176, NULL);

// Bytes 0-127 the codes' low four bits; 128-191 their high two; 192-207 signed group scales; 208-209 scale.
static const Format q6_k_format = {.weights = 256,
                                   .group_weights = 16,
                                   .lowest = -32,
                                   .highest = 31,
                                   .scale = SCALE_MULTIPLIED,
                                   .multiplier = {-128, 1, 255}};
static const Tuning q6_k_tuning = {{{4, 0, -3.5F, 0.6F}, {16, 0, -7.0F, 1.5F}, {48, 1, -8.2F, 2.4F}}, .headroom = 1.2F};
INLINE void q6_k_layout(Bits bits, Block *block) {
    UNROLL
    for (int i = 0; i < 256; i++) {
        dealt_part(bits, 0, 64, 4, block->code, i, 0);
        dealt_part(bits, 128, 32, 2, block->code, i, 4);
    }
    signed_bytes_field(bits, 192, block->group_scale, 16, -128);
    half_field(bits, 208, &block->scale);
}
DEFINE_SCALAR_STAGES(Q6_K, q6_k, 210, NULL);

// IQ1_S and IQ1_M: an 11-bit index for eight weights of -1, 0 or 1, all shifted up or down by an eighth.
#include "quants/codebook.h"

#include "codebooks/iq1_s.h"

// Bytes 0-1 scale; 2-33 the indices' low bytes; then 16 bits for each group: its four indices' top three bits, its
// scale and its shift.
static const Format iq1_s_format = {.weights = 256,
                                    .group_weights = 32,
                                    .scale = SCALE_MULTIPLIED,
                                    .multiplier = {1, 2, 7},
                                    .codebook = &iq1_s_codebook,
                                    .signs = SHIFT_BY_GROUP};
static const Tuning iq1_s_tuning = {
    {{2, 0, -0.1F, 0.1F}, {3, 0, -0.3F, 0.3F}, {12, 1, -0.46F, 0.4F}}, .unshrink = 0.4F, .typical_level = 0.8F};
INLINE void iq1_s_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    UNROLL
    for (int i = 0; i < 32; i++) {
        field(bits, 8 * (2 + i), 8, &block->code[i]);
        field_part(bits, 8 * 34 + i / 4 * 16 + i % 4 * 3, 3, &block->code[i], 8);
    }
    UNROLL
    for (int group = 0; group < 8; group++) {
        field(bits, 8 * 34 + 16 * group + 12, 3, &block->group_scale[group]);
        field(bits, 8 * 34 + 16 * group + 15, 1, &block->group_offset[group]);
    }
}
DEFINE_CODEBOOK_STAGES(IQ1_S, iq1_s, 50);

// Bytes 0-31 the indices' low bytes; 32-47 a nibble for each index: its top three bits and its shift; then four times
// 16 bits: four group scales, and a nibble of the block's scale.
static const Format iq1_m_format = {.weights = 256,
                                    .group_weights = 16,
                                    .scale = SCALE_MULTIPLIED,
                                    .multiplier = {1, 2, 7},
                                    .codebook = &iq1_s_codebook,
                                    .signs = SHIFT_BY_OCTET};
static const Tuning iq1_m_tuning = {
    {{1, 0, 0, 0}, {3, 0, -0.46F, 0.4F}, {10, 1, -0.62F, 0.5F}}, .unshrink = 0.4F, .typical_level = 0.8F};
INLINE void iq1_m_layout(Bits bits, Block *block) {
    UNROLL
    for (int i = 0; i < 32; i++) {
        field(bits, 8 * i, 8, &block->code[i]);
        field_part(bits, 8 * 32 + 4 * i, 3, &block->code[i], 8);
        field(bits, 8 * 32 + 4 * i + 3, 1, &block->signs[i]);
    }
    UNROLL
    for (int group = 0; group < 16; group++)
        field(bits, 8 * 48 + group / 4 * 16 + group % 4 * 3, 3, &block->group_scale[group]);
    UNROLL
    for (int nibble = 0; nibble < 4; nibble++)
        field_part(bits, 8 * 48 + 16 * nibble + 12, 4, &block->scale, 4 * nibble);
}
DEFINE_CODEBOOK_STAGES(IQ1_M, iq1_m, 56);

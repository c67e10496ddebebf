// IQ4_NL and IQ4_XS: four-bit codes for sixteen levels that lie closer together near zero.
#include "quants/scalar.h"

// Bytes 0-1 scale; 2-17 codes, weights 0-15 in the low nibbles.
static const Format iq4_nl_format = {
    .weights = 32, .group_weights = 32, .levels = LEVELS_NON_LINEAR, .lowest = -127, .highest = 113};
static const Tuning iq4_nl_tuning = {{{4, 1, -20, 15}, {16, 1, -31, 20}, {64, 1, -43, 47}}};
INLINE void iq4_nl_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    nibble_codes(bits, 2, 16, block, 32);
}
DEFINE_SCALAR_STAGES(IQ4_NL, iq4_nl, 18, NULL);

// Bytes 0-1 scale; 2-3 the group scales' high two bits; 4-7 their low four; 8-135 codes.
static const Format iq4_xs_format = {.weights = 256,
                                     .group_weights = 32,
                                     .levels = LEVELS_NON_LINEAR,
                                     .lowest = -127,
                                     .highest = 113,
                                     .scale = SCALE_MULTIPLIED,
                                     .multiplier = {-32, 1, 63}};
// Clipping more lowers the error a little, but without an imatrix it can raise the KL divergence a lot.
static const Tuning iq4_xs_tuning = {{{4, 1, -20, 15}, {16, 1, -24, 12}, {64, 1, -30, 20}}, .headroom = 1.22F};
INLINE void iq4_xs_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    UNROLL
    for (int group = 0; group < 8; group++) {
        dealt_part(bits, 4, 1, 4, block->group_scale, group, 0);
        dealt_part(bits, 2, 1, 2, block->group_scale, group, 4);
    }
    nibble_codes(bits, 8, 16, block, 256);
}
DEFINE_SCALAR_STAGES(IQ4_XS, iq4_xs, 136, NULL);

// IQ3_XXS and IQ3_S: an index for the magnitudes of four weights, and their signs.
#include "quants/codebook.h"

#include "codebooks/iq3_s.h"
#include "codebooks/iq3_xxs.h"

// Bytes 0-1 scale; 2-65 indices; 66-97 signs and scale for each group.
static const Format iq3_xxs_format = {.weights = 256,
                                      .group_weights = 32,
                                      .scale = SCALE_MULTIPLIED,
                                      .multiplier = {0.25F, 0.5F, 15},
                                      .codebook = &iq3_xxs_codebook,
                                      .signs = SIGNS_EVEN};
static const Tuning iq3_xxs_tuning = {
    {{2, 0, -0.22F, 0.35F}, {5, 0, -0.42F, 0.45F}, {20, 1, -0.54F, 0.6F}}, .unshrink = 0.4F, .typical_level = 25};
INLINE void iq3_xxs_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    array_field(bits, 2, 8, block->code, 64, 0);
    UNROLL
    for (int group = 0; group < 8; group++)
        signs_and_scale_field(bits, 66 + 4 * group, block, group);
}
DEFINE_CODEBOOK_STAGES(IQ3_XXS, iq3_xxs, 98);

// Bytes 0-1 scale; 2-65 the indices' low bytes; 66-73 their ninth bits; 74-105 signs; 106-109 group scales.
static const Format iq3_s_format = {.weights = 256,
                                    .group_weights = 32,
                                    .scale = SCALE_MULTIPLIED,
                                    .multiplier = {1, 2, 15},
                                    .codebook = &iq3_s_codebook,
                                    .signs = SIGNS_FREE};
static const Tuning iq3_s_tuning = {
    {{2, 0, -0.3F, 0.2F}, {6, 0, -0.46F, 0.3F}, {22, 1, -0.62F, 0.45F}}, .unshrink = 0.4F, .typical_level = 6.5F};
INLINE void iq3_s_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    array_field(bits, 2, 8, block->code, 64, 0);
    array_field(bits, 66, 1, block->code, 64, 8);
    array_field(bits, 74, 8, block->signs, 32, 0);
    array_field(bits, 106, 4, block->group_scale, 8, 0);
}
DEFINE_CODEBOOK_STAGES(IQ3_S, iq3_s, 110);

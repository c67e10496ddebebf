// IQ2_XXS, IQ2_XS and IQ2_S: an index for the magnitudes of eight weights, and their signs.
#include "quants/codebook.h"

#include "codebooks/iq2_s.h"
#include "codebooks/iq2_xs.h"
#include "codebooks/iq2_xxs.h"

#define IQ2_FORMAT .weights = 256, .scale = SCALE_MULTIPLIED, .multiplier = {0.125F, 0.25F, 15}

// Bytes 0-1 scale; then eight bytes for each group: four indices, then signs and scale.
static const Format iq2_xxs_format = {IQ2_FORMAT, .group_weights = 32, .codebook = &iq2_xxs_codebook,
                                      .signs = SIGNS_EVEN};
static const Tuning iq2_xxs_tuning = {
    {{1, 0, 0, 0.1F}, {3, 0, -0.34F, 0.4F}, {10, 1, -0.46F, 0.5F}}, .unshrink = 0.4F, .typical_level = 22};
INLINE void iq2_xxs_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    UNROLL
    for (int i = 0; i < 32; i++)
        field(bits, 8 * (2 + i / 4 * 8 + i % 4), 8, &block->code[i]);
    UNROLL
    for (int group = 0; group < 8; group++)
        signs_and_scale_field(bits, 6 + 8 * group, block, group);
}
DEFINE_CODEBOOK_STAGES(IQ2_XXS, iq2_xxs, 66);

// Bytes 0-1 scale; 2-65 nine bits of index and seven of signs for each octet; 66-73 group scales.
static const Format iq2_xs_format = {IQ2_FORMAT, .group_weights = 16, .codebook = &iq2_xs_codebook,
                                     .signs = SIGNS_EVEN};
static const Tuning iq2_xs_tuning = {
    {{1, 0, 0, 0.2F}, {3, 0, -0.38F, 0.5F}, {10, 1, -0.48F, 0.7F}}, .unshrink = 0.4F, .typical_level = 22};
INLINE void iq2_xs_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    UNROLL
    for (int i = 0; i < 32; i++) {
        field(bits, 16 * (1 + i), 9, &block->code[i]);
        even_signs_field(bits, 16 * (1 + i) + 9, &block->signs[i]);
    }
    array_field(bits, 66, 4, block->group_scale, 16, 0);
}
DEFINE_CODEBOOK_STAGES(IQ2_XS, iq2_xs, 74);

// Bytes 0-1 scale; 2-33 the indices' low bytes; 34-65 signs; 66-73 the indices' top two bits; 74-81 group scales.
static const Format iq2_s_format = {IQ2_FORMAT, .group_weights = 16, .codebook = &iq2_s_codebook, .signs = SIGNS_FREE};
static const Tuning iq2_s_tuning = {
    {{1, 0, 0, 0.15F}, {3, 0, -0.42F, 0.5F}, {12, 1, -0.48F, 0.6F}}, .unshrink = 0.4F, .typical_level = 22};
INLINE void iq2_s_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    array_field(bits, 2, 8, block->code, 32, 0);
    array_field(bits, 34, 8, block->signs, 32, 0);
    array_field(bits, 66, 2, block->code, 32, 8);
    array_field(bits, 74, 4, block->group_scale, 16, 0);
}
DEFINE_CODEBOOK_STAGES(IQ2_S, iq2_s, 82);

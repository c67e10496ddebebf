// MXFP4 and NVFP4: four-bit floats under an eight-bit scale. Levels are doubled here, and scales halved, as in ggml.
#include "quants/scalar.h"

#define FP4_LEVELS .levels = LEVELS_FP4, .lowest = -12, .highest = 12

// Byte 0 the scale's exponent; 1-16 codes, weights 0-15 in the low nibbles. Four trials reach every exponent that can
// win.
static const Format mxfp4_format = {.weights = 32, .group_weights = 32, FP4_LEVELS, .scale = SCALE_POWER_OF_TWO};
static const Tuning mxfp4_tuning = {{{4, 0, -5, 7}, {4, 0, -5, 7}, {8, 0, -7, 14}}};
INLINE void mxfp4_layout(Bits bits, Block *block) {
    field(bits, 0, 8, &block->group_scale[0]);
    nibble_codes(bits, 1, 16, block, 32);
}
DEFINE_SCALAR_STAGES(MXFP4, mxfp4, 17, NULL);

// Bytes 0-3 group scales as unsigned E4M3 floats; then eight bytes of codes for each group.
static const Format nvfp4_format = {.weights = 64, .group_weights = 16, FP4_LEVELS, .scale = SCALE_FP8};
static const Tuning nvfp4_tuning = {{{4, 0, -5, 2}, {8, 0, -5, 2}, {32, 0, -6, 6}}};
INLINE void nvfp4_layout(Bits bits, Block *block) {
    array_field(bits, 0, 8, block->group_scale, 4, 0);
    nibble_codes(bits, 4, 8, block, 64);
}
DEFINE_SCALAR_STAGES(NVFP4, nvfp4, 36, NULL);

// Q1_0, TQ1_0, TQ2_0 and Q2_0: two to four levels under one half-precision scale.
#include "quants/scalar.h"

// Bytes 0-1 scale; 2-17 a bit for each weight. The best scale is the mean magnitude, which one refinement finds.
static const Format q1_0_format = {
    .weights = 128, .group_weights = 128, .levels = LEVELS_SIGN, .lowest = -1, .highest = 1};
static const Tuning q1_0_tuning = {{{0, 1}, {0, 1}, {0, 1}}};
INLINE void q1_0_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    array_field(bits, 2, 1, block->code, 128, 0);
}
DEFINE_SCALAR_STAGES(Q1_0, q1_0, 18, NULL);

// Bytes 0-1 scale; 2-17 codes in weight order.
static const Format q2_0_format = {
    .weights = 64, .group_weights = 64, .levels = LEVELS_UNIFORM, .lowest = -1, .highest = 2};
static const Tuning q2_0_tuning = {{{4, 0, -0.6F, 3}, {8, 0, -0.7F, 3.8F}, {32, 1, -0.7F, 4}}};
INLINE void q2_0_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    array_field(bits, 2, 2, block->code, 64, 0);
}
DEFINE_SCALAR_STAGES(Q2_0, q2_0, 18, NULL);

// Every trial gives weights that are already ternary their own levels, and the fit then gives their exact scale.
#define TERNARY_FORMAT \
    { .weights = 256, .group_weights = 256, .lowest = -1, .highest = 1 }
#define TERNARY_TUNING                                      \
    {                                                       \
        {                                                   \
            {4, 0, 0, 3.75F}, {8, 1, 0, 4}, { 32, 2, 0, 6 } \
        }                                                   \
    }

// Bytes 0-63 codes; 64-65 scale.
static const Format tq2_0_format = TERNARY_FORMAT;
static const Tuning tq2_0_tuning = TERNARY_TUNING;
INLINE void tq2_0_layout(Bits bits, Block *block) {
    UNROLL
    for (int i = 0; i < 256; i++)
        dealt_part(bits, 0, 32, 2, block->code, i, 0);
    half_field(bits, 64, &block->scale);
}
DEFINE_SCALAR_STAGES(TQ2_0, tq2_0, 66, NULL);

// A run of bytes that each hold up to five codes, `run` weights apart, as the base-3 digits of a fraction of 256.
INLINE void base_three_run(Bits bits, int byte, int run, int digits, vint *codes) {
    UNROLL
    for (int i = 0; i < run; i++) {
        vint stored = vi_set(0);
        if (bits.packing) {
            UNROLL
            for (int digit = 0; digit < 5; digit++)
                stored = 3 * stored + (digit < digits ? codes[digit * run + i] : vi_set(0));
            stored = (stored * 69043 + 65500) >> 16; // stored * 256 / 243, rounded up
        }
        field(bits, 8 * (byte + i), 8, &stored);
        if (bits.packing)
            continue;
        UNROLL
        for (int digit = 0; digit < digits; digit++) {
            stored = 3 * (stored & 0xff);
            codes[digit * run + i] = stored >> 8;
        }
    }
}

// Bytes 0-31 weights 0-159; 32-47 weights 160-239; 48-51 the last 16; 52-53 scale.
static const Format tq1_0_format = TERNARY_FORMAT;
static const Tuning tq1_0_tuning = TERNARY_TUNING;
INLINE void tq1_0_layout(Bits bits, Block *block) {
    base_three_run(bits, 0, 32, 5, block->code);
    base_three_run(bits, 32, 16, 5, block->code + 160);
    base_three_run(bits, 48, 4, 4, block->code + 240);
    half_field(bits, 52, &block->scale);
}
DEFINE_SCALAR_STAGES(TQ1_0, tq1_0, 54, NULL);

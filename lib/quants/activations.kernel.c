// Q8_1 and Q8_K, which llama.cpp uses for activations. They can be read; no model stores weights in them.
#include "quants/scalar.h"

// Bytes 0-1 scale; 2-3 the sum of the values; 4-35 signed levels.
static const Format q8_1_format = {.weights = 32, .group_weights = 32, .lowest = -128, .highest = 127};
INLINE void q8_1_layout(Bits bits, Block *block) {
    half_field(bits, 0, &block->scale);
    signed_bytes_field(bits, 4, block->code, 32, -128);
}
DEFINE_DECODER(Q8_1, q8_1, 36, scalar_values);

// Bytes 0-3 scale; 4-259 signed levels; 260-291 the sums of each sixteen.
static const Format q8_k_format = {
    .weights = 256, .group_weights = 256, .lowest = -128, .highest = 127, .scale = SCALE_FLOAT};
INLINE void q8_k_layout(Bits bits, Block *block) {
    field_part(bits, 0, 16, &block->scale, 0);
    field_part(bits, 16, 16, &block->scale, 16);
    signed_bytes_field(bits, 4, block->code, 256, -128);
}
DEFINE_DECODER(Q8_K, q8_k, 292, scalar_values);

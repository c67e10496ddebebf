// Seeded values that are the same on every machine.
#pragma once

#include <stdint.h>

// SplitMix64 of a position, so that any part of a sequence can be made alone.
static inline uint64_t random_bits(uint64_t seed, uint64_t index) {
    uint64_t bits = seed * 0xd1342543de82ef95 + (index + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

// Close to normal, with a variance of 1: the sum of four uniform values.
static inline float random_normal(uint64_t seed, uint64_t index) {
    const uint64_t bits = random_bits(seed, index);
    const uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return ((float)sum - 131070) / 37837;
}

// Close to exp(spread * normal).
static inline float random_factor(uint64_t seed, uint64_t index, float spread) {
    float factor = 1 + spread * random_normal(seed, index) / 16;
    for (int i = 0; i < 4; i++)
        factor *= factor;
    return factor;
}

// Heavy-tailed, with rows and columns of differing scales, like trained weights.
static inline float random_weight(uint64_t seed, uint64_t row, uint64_t column) {
    const uint64_t index = row << 32 | column;
    return 0.02F * random_normal(4 * seed, index) * random_factor(4 * seed + 1, index, 0.25F) *
           random_factor(4 * seed + 2, row, 0.2F) * random_factor(4 * seed + 3, column, 0.2F);
}

static inline float random_importance(uint64_t seed, uint64_t column) { return random_factor(~seed, column, 1); }

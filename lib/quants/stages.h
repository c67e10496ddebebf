// The stages of one format's encoder and decoder. Each works on one block of LANES rows, a row in each lane.
#pragma once

#include "quants/layout.h"

typedef struct {
    const Format *format;
    const Tuning *tuning;
    // Chooses the scales and offsets that keep the sum of cost * error^2 low.
    void (*fit)(const vfloat *x, const float *cost, const Tuning *tuning, Limits limits, Block *block);
    // Chooses the codes of `count` columns under the block's scales.
    void (*assign)(const vfloat *x, const float *cost, int first, int count, Block *block);
    // If present, stands in for both where there is no importance: the rounding that the format's definition gives.
    void (*round)(const vfloat *x, Block *block);
    void (*values)(const Block *block, vfloat *x);
    void (*pack)(Block *block, uint8_t *to, Rows rows);
    void (*unpack)(const uint8_t *from, Block *block);
} Stages;

#define FOR_EACH_BLOCK_TYPE(X) \
    X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K) X(IQ4_NL) X(IQ4_XS)

#define DECLARE_STAGES(TYPE) extern const Stages SIMD_NAME(stages_##TYPE);
FOR_EACH_BLOCK_TYPE(DECLARE_STAGES)

// Defines name_pack and name_unpack from name_layout.
#define DEFINE_PACKING(name, block_bytes)                           \
    static void name##_pack(Block *block, uint8_t *to, Rows rows) { \
        vint words[((block_bytes) + 63) / 64 * 16] = {0};           \
        name##_layout((Bits){true, words}, block);                  \
        store_words(words, block_bytes, to, rows);                  \
    }                                                               \
    static void name##_unpack(const uint8_t *from, Block *block) {  \
        vint words[MAX_BLOCK_WORDS];                                \
        load_words(words, block_bytes, from);                       \
        name##_layout((Bits){false, words}, block);                 \
    }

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
    // The values of SPAN columns from `first`, which is a multiple of it.
    void (*values)(const Block *block, int first, vfloat *x);
    void (*pack)(Block *block, uint8_t *to, Rows rows);
    void (*unpack)(const uint8_t *from, Block *block);
} Stages;

// clang-format off
#define FOR_EACH_BLOCK_TYPE(X) \
    X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(Q8_1) X(Q8_K) X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K) \
    X(IQ1_S) X(IQ1_M) X(IQ2_XXS) X(IQ2_XS) X(IQ2_S) X(IQ3_XXS) X(IQ3_S) X(IQ4_NL) X(IQ4_XS) \
    X(Q1_0) X(Q2_0) X(TQ1_0) X(TQ2_0) X(MXFP4) X(NVFP4)
// clang-format on

#define DECLARE_STAGES(TYPE) extern const Stages SIMD_NAME(stages_##TYPE);
FOR_EACH_BLOCK_TYPE(DECLARE_STAGES)

// These build each stage for one format, from name_format, name_tuning, name_layout and generic functions.

#define DEFINE_DECODING(name, block_bytes, generic_values)                \
    static void name##_unpack(const uint8_t *from, Block *block) {        \
        vint words[MAX_BLOCK_WORDS];                                      \
        load_words(words, block_bytes, from);                             \
        name##_layout((Bits){false, words}, block);                       \
    }                                                                     \
    static void name##_values(const Block *block, int first, vfloat *x) { \
        generic_values(&name##_format, block, first, x);                  \
    }

#define DEFINE_DECODER(TYPE, name, block_bytes, generic_values) \
    DEFINE_DECODING(name, block_bytes, generic_values)          \
    const Stages SIMD_NAME(stages_##TYPE) = {&name##_format, .values = name##_values, .unpack = name##_unpack}

#define DEFINE_STAGES(TYPE, name, block_bytes, generic_fit, generic_assign, generic_values, rounding)               \
    DEFINE_DECODING(name, block_bytes, generic_values)                                                              \
    static void name##_fit(const vfloat *x, const float *cost, const Tuning *tuning, Limits limits, Block *block) { \
        generic_fit(&name##_format, tuning, limits, x, cost, block);                                                \
    }                                                                                                               \
    static void name##_assign(const vfloat *x, const float *cost, int first, int count, Block *block) {             \
        generic_assign(&name##_format, x, cost, first, count, block);                                               \
    }                                                                                                               \
    static void name##_pack(Block *block, uint8_t *to, Rows rows) {                                                 \
        vint words[((block_bytes) + 63) / 64 * 16] = {0};                                                           \
        name##_layout((Bits){true, words}, block);                                                                  \
        store_words(words, block_bytes, to, rows);                                                                  \
    }                                                                                                               \
    const Stages SIMD_NAME(stages_##TYPE) = {&name##_format, &name##_tuning, name##_fit,  name##_assign,            \
                                             rounding,       name##_values,  name##_pack, name##_unpack}

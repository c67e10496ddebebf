// The tensor types of GGUF and their sizes.
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef enum {
    TYPE_F32 = 0,
    TYPE_F16 = 1,
    TYPE_Q4_0 = 2,
    TYPE_Q4_1 = 3,
    TYPE_Q5_0 = 6,
    TYPE_Q5_1 = 7,
    TYPE_Q8_0 = 8,
    TYPE_Q8_1 = 9,
    TYPE_Q2_K = 10,
    TYPE_Q3_K = 11,
    TYPE_Q4_K = 12,
    TYPE_Q5_K = 13,
    TYPE_Q6_K = 14,
    TYPE_Q8_K = 15,
    TYPE_IQ2_XXS = 16,
    TYPE_IQ2_XS = 17,
    TYPE_IQ3_XXS = 18,
    TYPE_IQ1_S = 19,
    TYPE_IQ4_NL = 20,
    TYPE_IQ3_S = 21,
    TYPE_IQ2_S = 22,
    TYPE_IQ4_XS = 23,
    TYPE_I8 = 24,
    TYPE_I16 = 25,
    TYPE_I32 = 26,
    TYPE_I64 = 27,
    TYPE_F64 = 28,
    TYPE_IQ1_M = 29,
    TYPE_BF16 = 30,
    TYPE_TQ1_0 = 34,
    TYPE_TQ2_0 = 35,
    TYPE_MXFP4 = 39,
    TYPE_NVFP4 = 40,
    TYPE_Q1_0 = 41,
    TYPE_Q2_0 = 42,
    TYPE_COUNT,
} TensorType;

#define MAX_BLOCK_WEIGHTS 256

typedef struct {
    const char *name; // NULL for an id that is not in use
    uint32_t block_weights, block_bytes;
} TypeTraits;

const TypeTraits *type_traits(TensorType type);
static inline const char *type_name(TensorType type) { return type_traits(type)->name; }
static inline bool type_is_quantized(TensorType type) { return type_traits(type)->block_weights > 1; }
static inline bool type_is_float(TensorType type) { return type == TYPE_F32 || type == TYPE_F16 || type == TYPE_BF16; }
static inline bool type_fits(TensorType type, uint64_t columns) {
    return columns % type_traits(type)->block_weights == 0;
}
// `weights` must be whole blocks.
static inline uint64_t type_bytes(TensorType type, uint64_t weights) {
    return weights / type_traits(type)->block_weights * type_traits(type)->block_bytes;
}

// Names a retired id, or a fork's, for what it is.
bool type_from_id(uint32_t id, TensorType *type, Error *error);
// In any letter case.
bool type_from_name(const char *name, TensorType *type);

// The named mixes of tensor types.
#pragma once

#include "quants/types.h"

#include <stddef.h>

// The values of general.file_type.
typedef enum {
    MIX_F32 = 0,
    MIX_F16 = 1,
    MIX_Q4_0 = 2,
    MIX_Q4_1 = 3,
    MIX_Q8_0 = 7,
    MIX_Q5_0 = 8,
    MIX_Q5_1 = 9,
    MIX_Q2_K = 10,
    MIX_Q3_K_S = 11,
    MIX_Q3_K_M = 12,
    MIX_Q3_K_L = 13,
    MIX_Q4_K_S = 14,
    MIX_Q4_K_M = 15,
    MIX_Q5_K_S = 16,
    MIX_Q5_K_M = 17,
    MIX_Q6_K = 18,
    MIX_IQ2_XXS = 19,
    MIX_IQ2_XS = 20,
    MIX_Q2_K_S = 21,
    MIX_IQ3_XS = 22,
    MIX_IQ3_XXS = 23,
    MIX_IQ1_S = 24,
    MIX_IQ4_NL = 25,
    MIX_IQ3_S = 26,
    MIX_IQ3_M = 27,
    MIX_IQ2_S = 28,
    MIX_IQ2_M = 29,
    MIX_IQ4_XS = 30,
    MIX_IQ1_M = 31,
    MIX_BF16 = 32,
    MIX_TQ1_0 = 36,
    MIX_TQ2_0 = 37,
    MIX_MXFP4_MOE = 38,
    MIX_Q1_0 = 40,
    MIX_AUTO = 62, // never written: the file type is that of the preset whose main type holds most weights
    MIX_COPY = 63, // never written: the input's file type stays
} Mix;

typedef struct {
    const char *name;
    Mix mix;
    TensorType base; // for the tensors that no rule of the mix covers
    bool fine_ends;  // the embeddings and the output layer are Q8_0
} Preset;

const Preset *preset_list(size_t *count);
// By name in any letter case, or by file type number. NULL if there is none.
const Preset *preset_find(const char *name);
const Preset *preset_of_file_type(uint64_t file_type);
// The first that is built on the type, or F16.
const Preset *preset_of_type(TensorType type);

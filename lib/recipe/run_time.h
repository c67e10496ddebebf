// Estimates the time that llama.cpp spends on a tensor, by its type.
#pragma once

#include "model/model.h"

// How many weights of a tensor are multiplied for each token.
typedef struct {
    double in_prompt, in_generation;
} WeightsUsed;

// One for each tensor.
WeightsUsed *weights_used(Arena *arena, const Model *model, Error *error);
// In picoseconds, for one token of a prompt and one that is generated. 0 for a type that size targets never choose.
double run_time(WeightsUsed used, TensorType type);

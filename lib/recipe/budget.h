// Chooses the types that cause the least KL divergence within a size, unless faster ones do nearly as well.
#pragma once

#include "recipe/knapsack.h"

typedef struct {
    const TypeDivergences *divergences;
    uint64_t bytes;    // of all tensors, each padded
    bool exceeded;     // even by the smallest types, which are then the choice
    double divergence; // the prediction for the choice
} Budget;

// Replaces each ANY_TYPE in `types`.
bool budget_choose(Arena *arena, const Model *model, Budget *budget, TensorType *types, Error *error);

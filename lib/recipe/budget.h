// Chooses the types that do the least damage within a size.
#pragma once

#include "recipe/damage.h"

#define ANY_TYPE TYPE_COUNT

typedef struct {
    const Damage *damage;
    uint64_t bytes;    // of all tensors, each padded
    uint64_t overhead; // the rest of the size that the user asked for
    double divergence; // the prediction for the choice
} Budget;

// Replaces each ANY_TYPE in `types`. Fails with the smallest possible size if that is too large.
bool budget_choose(Arena *arena, const Model *model, Budget *budget, TensorType *types, Error *error);

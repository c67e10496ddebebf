// Predicts the KL divergence that each type would cause in each tensor, from its error on a sample of rows.
#pragma once

#include "execution/progress.h"
#include "recipe/grids.h"
#include "recipe/importance.h"

// By type: the divergence, or infinity where the type is no candidate.
typedef struct {
    float of_type[TYPE_COUNT];
} TypeDivergences;

// One for each tensor.
TypeDivergences *divergences_predict(Arena *arena, const Model *model, const Importance *importance,
                                     const TensorGrid *grids, const Execution *execution, Error *error);

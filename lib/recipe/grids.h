// Finds the tensors that were trained for a grid, or decoded from one, and the types that can hold it.
#pragma once

#include "model/model.h"

// By type: the share of a tensor's sampled blocks that lie on a grid which the type holds.
typedef struct {
    float share[TYPE_COUNT];
} TensorGrid;

// One for each tensor.
TensorGrid *grids_find(Arena *arena, const Model *model, const Execution *execution, Error *error);

// Whether the type keeps enough blocks to be worth the search.
bool grid_is_used(const TensorGrid *grid, TensorType type);
// Whether the type keeps all blocks, as far as the sample can tell.
bool grid_is_kept(const TensorGrid *grid, TensorType type);
// False if no type keeps it.
bool grid_smallest_type(const TensorGrid *grid, TensorType *type);

// Chooses one type for each tensor, for the least total cost within a size.
#pragma once

#include "recipe/divergence.h"

#define ANY_TYPE TYPE_COUNT

typedef struct {
    uint64_t of_type[TYPE_COUNT];
} TypeSizes;

// Each array has an item for each tensor.
typedef struct {
    size_t count;
    const TypeDivergences *costs;
    const TypeSizes *sizes;
    TensorType *fixed; // ANY_TYPE for those to choose
    TensorType *trial; // room for the solver
} Knapsack;

// False if even the smallest types need more bytes; they are then the choice.
bool knapsack_solve(const Knapsack *sack, uint64_t bytes, TensorType *types);
// Leaves out the tensors whose type is no candidate.
double knapsack_total(const TypeDivergences *costs, const TensorType *types, size_t count);

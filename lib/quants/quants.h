// Turns floats into any tensor type and back.
#pragma once

#include "quants/types.h"
#include "simd/isa.h"

#include <stddef.h>

typedef enum { EFFORT_FAST, EFFORT_NORMAL, EFFORT_THOROUGH, EFFORT_COUNT } Effort;

typedef struct {
    TensorType type;
    Effort effort;
    const float *values;
    size_t rows, columns;    // columns are whole blocks
    const float *importance; // finite and not negative, one for each column; or NULL
    void *encoded;
    bool keeps_grids; // a block that lies on a grid which the type holds keeps its codes
} EncodeTask;

bool type_can_encode(TensorType type);
bool type_can_decode(TensorType type);
// Whether, without importance, the type is rounded exactly as llama.cpp does it rather than searched.
bool type_has_plain_rounding(TensorType type);

// Fails on a value that is not finite or that the type cannot hold, and gives its index.
bool quant_encode(Isa isa, const EncodeTask *task, size_t *bad_index);

typedef struct {
    size_t varied;  // blocks whose weights are not all equal
    size_t on_grid; // those of them that `keeps_grids` would keep
} GridCount;
// Here and below, `count` is whole blocks.
GridCount quant_count_grid_blocks(Isa isa, TensorType type, const float *values, size_t count);

void quant_decode(Isa isa, TensorType type, const void *encoded, float *values, size_t count);
// Returns the index of the first NaN or infinity among the decoded values, or `count`.
size_t quant_find_non_finite(Isa isa, TensorType type, const void *encoded, size_t count);

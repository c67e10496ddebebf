// The ops. Each returns NULL on failure, and also when an input is NULL, so that calls can nest.
#pragma once

#include "base/input_file.h"
#include "tensor/difference.h"
#include "tensor/tensor.h"

const Tensor *tensor_from_file(Arena *arena, const InputFile *file, uint64_t offset, TensorType type, Shape shape,
                               Error *error);
// Where a tensor that is stored in a file starts. NULL for any other.
const InputFile *tensor_storage(const Tensor *tensor, uint64_t *offset);
// The same values under another shape. Only for a tensor that is stored in a file.
const Tensor *tensor_reshape_stored(Arena *arena, const Tensor *stored, Shape shape, Error *error);

// The same tensor, for several graphs that ask for each rectangle in turn: only the first computes it.
const Tensor *tensor_shared(Arena *arena, const Tensor *input, Error *error);

// To F32.
const Tensor *tensor_decode(Arena *arena, const Tensor *input, Error *error);

typedef struct {
    TensorType type;
    Effort effort;
    const Tensor *importance; // optional: F32, one row for all of the input or one for each matrix that it stacks
    Difference *measured;     // optional: gains each tile's error
} Encoding;
// From any type. Computing it fails on a value that is not finite or does not fit.
const Tensor *tensor_encode(Arena *arena, const Tensor *input, Encoding encoding, Error *error);
// The same bytes, but computing it fails on a value that is not finite.
const Tensor *tensor_checked(Arena *arena, const Tensor *input, Error *error);

// These take any type and give F32.

// Of a matrix.
const Tensor *tensor_transpose(Arena *arena, const Tensor *input, Error *error);
// Multiplies each row of `input` by the one row of `factors`, element by element.
const Tensor *tensor_scale_columns(Arena *arena, const Tensor *input, const Tensor *factors, Error *error);
// One row: each column's Euclidean norm. It takes one pass over the input, in tensor_prepare.
const Tensor *tensor_column_norms(Arena *arena, const Tensor *input, Error *error);

// The ops. Each returns NULL on failure, and also when an input is NULL, so that calls can nest.
#pragma once

#include "base/input_file.h"
#include "stream/difference.h"
#include "stream/tensor.h"

const Tensor *tensor_from_file(Arena *arena, const InputFile *file, uint64_t offset, TensorType type, Shape shape,
                               Error *error);
// Where a tensor that is stored in a file starts. NULL for any other.
const InputFile *tensor_storage(const Tensor *tensor, uint64_t *offset);
// One row of F32. The values are copied.
const Tensor *tensor_constant(Arena *arena, const float *values, uint64_t count, Error *error);

// The same tensor, for several graphs that ask for each rectangle in turn: only the first computes it.
const Tensor *tensor_shared(Arena *arena, const Tensor *input, Error *error);

// To F32.
const Tensor *tensor_decode(Arena *arena, const Tensor *input, Error *error);

typedef struct {
    TensorType type;
    Effort effort;
    const Tensor *importance; // optional: F32, one row for all of the input or one for each matrix that it stacks
    Difference *measured;     // optional: gains each tile's error
    const Tensor *before;     // optional: what the input was before a change
    Survival *survival;       // with that: gains how a sample of each tile fared
    bool keeps_grids;         // as in EncodeTask
    bool is_exact;            // with that: the blocks are known to lie on grids that the type holds
} Encoding;
// From any type. Computing it fails on a value that is not finite or does not fit.
const Tensor *tensor_encode(Arena *arena, const Tensor *input, Encoding encoding, Error *error);
// Whether the tensor came from tensor_encode with `is_exact`.
bool tensor_is_encoded_exactly(const Tensor *tensor);
// Says where in the rectangle the value lies and why it cannot be encoded, and returns false.
bool fail_on_value(Rect rect, size_t index, float value, TensorType type, Error *error);
// `stored` takes the place of the bytes of `planned`. If that came from tensor_encode, what it measures is still
// measured.
const Tensor *tensor_encoded_as(Arena *arena, const Tensor *planned, const Tensor *stored, Error *error);
// The same bytes, but computing it fails on a value that is not finite.
const Tensor *tensor_checked(Arena *arena, const Tensor *input, Error *error);

// These keep the type.

// The same values, in the same order, under another shape.
const Tensor *tensor_reshape(Arena *arena, const Tensor *input, Shape shape, Error *error);
const Tensor *tensor_slice_rows(Arena *arena, const Tensor *input, uint64_t first, uint64_t count, Error *error);
// One or more, each above the next. Differing types give F32.
const Tensor *tensor_join_rows(Arena *arena, const Tensor *const *inputs, size_t count, Error *error);
// In each run of `head_size` rows, or values of a vector, the two halves take turns.
const Tensor *tensor_interleave_halves(Arena *arena, const Tensor *input, uint64_t head_size, Error *error);
// Cuts each row into runs of `width`, which are whole blocks, and keeps the listed ones in that order.
const Tensor *tensor_pick_runs(Arena *arena, const Tensor *input, uint64_t width, const uint32_t *runs, size_t count,
                               Error *error);
// Rows `first`, `first + 2` and so on.
const Tensor *tensor_every_other_row(Arena *arena, const Tensor *input, uint32_t first, Error *error);
// Matrices of one shape, along a third dimension.
const Tensor *tensor_stack(Arena *arena, const Tensor *const *matrices, size_t count, Error *error);
// MXFP4 from I8 rows of codes, the earlier of each two in the low bits, and of the blocks' exponents.
const Tensor *tensor_repack_mxfp4(Arena *arena, const Tensor *codes, const Tensor *exponents, Error *error);
// Of a matrix. A quantized one gives F32.
const Tensor *tensor_transpose(Arena *arena, const Tensor *input, Error *error);

// These give F32.

typedef enum { ADD, SUBTRACT, MULTIPLY, DIVIDE } Arithmetic;
// How many rows and columns one value covers; 0 for all.
typedef struct {
    uint64_t rows, columns;
} Patch;
// Each value of `other` applies to one patch of `input`. Patches at the edges may be partial.
const Tensor *tensor_combine(Arena *arena, const Tensor *input, Arithmetic arithmetic, const Tensor *other, Patch patch,
                             Error *error);
const Tensor *tensor_with_number(Arena *arena, const Tensor *input, Arithmetic arithmetic, float number, Error *error);

// -exp(x) and its inverse, with the same bits everywhere.
const Tensor *tensor_negative_exp(Arena *arena, const Tensor *input, Error *error);
const Tensor *tensor_log_of_negative(Arena *arena, const Tensor *input, Error *error);

typedef struct {
    unsigned bits;         // of a code, up to 8; codes fill bytes from their lowest bits
    const float *values;   // by code
    const uint8_t *places; // optional, for 4 bits: where each of eight consecutive codes lies
} Packing;
// From I8 or I32.
const Tensor *tensor_unpack(Arena *arena, const Tensor *input, Packing packing, uint64_t columns, Error *error);
// Column i of the result is column indices[i] of the input.
const Tensor *tensor_pick_columns(Arena *arena, const Tensor *input, const Tensor *indices, Error *error);
// input + scale * left * right, for each matrix that the input stacks. The product is never held whole.
const Tensor *tensor_add_product(Arena *arena, const Tensor *input, const Tensor *left, const Tensor *right,
                                 float scale, Error *error);
// One column: each row's Euclidean norm.
const Tensor *tensor_row_norms(Arena *arena, const Tensor *input, Error *error);
// One row: each column's Euclidean norm. It takes one pass over the input, in tensor_prepare.
const Tensor *tensor_column_norms(Arena *arena, const Tensor *input, Error *error);

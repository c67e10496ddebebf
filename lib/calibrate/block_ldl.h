// The block LDL' factorisation, which gives GPTQ's error feedback at half the cost of an inverse Cholesky factor.
//
// A = K' D K, where K is upper triangular with identities as its diagonal blocks, and D is block diagonal.
#pragma once

#include "execution/execution.h"

typedef struct {
    float *values;
    size_t size, stride;
    size_t panel; // the size of the blocks; the last may be smaller
} BlockLdl;

static inline float *ldl_at(const BlockLdl *matrix, size_t row, size_t column) {
    return matrix->values + row * matrix->stride + column;
}

// The U of the block that starts at `first`.
static inline BlockLdl ldl_diagonal_block(const BlockLdl *matrix, size_t first) {
    const size_t left = matrix->size - first, size = left < matrix->panel ? left : matrix->panel;
    return (BlockLdl){.values = ldl_at(matrix, first, first), .size = size, .stride = matrix->stride, .panel = size};
}

// Reads A's lower triangle. Leaves K above the diagonal blocks, and in each of those the upper triangular U with
// U U' = inverse(D's block). If A is not positive definite, `positive` is cleared and the matrix is spoilt.
bool block_ldl_factor(const BlockLdl *matrix, const Execution *execution, bool *positive, Error *error);

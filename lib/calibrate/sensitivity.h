// The file of sensitivities: how an error in each matrix reaches the predictions. It does not depend on any target
// type, so it is saved for reuse.
//
// With x a matrix's input, and g the gradient at its output of a probe whose covariance is the Fisher information of
// the model's own predictions, an error E costs half the mean of (g' E x)^2 in KL divergence. The file holds the
// Kronecker factors of that form, as sums over tokens.
#pragma once

#include "base/work_file.h"
#include "calibrate/block_diagonal.h"
#include "calibrate/checkpoint.h"
#include "calibrate/method.h"
#include "network/network.h"
#include "tokenizer/chunks.h"

#include <float.h>

// The most rows that share a block of the output Hessian. More give feedback more reach, for more time and space.
// The residual stream's gradients are correlated throughout, and those of attention's inputs mostly within a head.
enum { RESIDUAL_OUTPUT_BLOCK = 4096, OUTPUT_BLOCK = 1024 };

typedef struct {
    size_t columns, rows, experts; // 0 for a tensor that is not calibrated
    // The input Hessian is the sum of |g|^2 x x', and the output Hessian that of g g' / |g|^2. The embedding and the
    // output matrix have the whole of the first, and no second. Experts have no blocks, but each has the first's
    // diagonal.
    BlockDiagonal inputs, outputs;
    bool derives_outputs; // an up projection has no output Hessian here, but one is derived for it
    // Places in the file.
    uint64_t hessians;      // the input Hessian, then the output Hessian
    uint64_t token_weights; // |g|^2 for each token; not for experts
    uint64_t importance;    // for each column: the KL divergence for a squared error, after feedback
} MatrixSensitivity;

typedef struct {
    Chunks chunks;
    bool has_output_hessians;
    MatrixSensitivity *matrices; // by tensor
    uint64_t size;
    WorkFile *file;
} Sensitivity;

bool sensitivity_lay_out(Arena *arena, const Network *network, Chunks chunks, Method method, Sensitivity *sensitivity,
                         Error *error);
float *sensitivity_read(Arena *arena, const Sensitivity *sensitivity, uint64_t offset, size_t count, Error *error);

// A few tokens' gradients are thousands of times the others', and would be all that a sum of their squares showed.
static inline gk_tensor *unit_rows(gk_tensor *x) { return gk_rms_norm(x, NULL, FLT_MIN); }

static inline bool sensitivity_covers(const Sensitivity *sensitivity, size_t tensor) {
    return sensitivity->matrices[tensor].columns > 0;
}

static inline size_t input_hessian_floats(const MatrixSensitivity *matrix) {
    return matrix->inputs.size ? block_diagonal_floats(matrix->inputs) : matrix->columns * matrix->experts;
}

static inline size_t hessian_floats(const MatrixSensitivity *matrix) {
    return input_hessian_floats(matrix) + block_diagonal_floats(matrix->outputs);
}

// Quantizes one matrix with GPTQ error feedback, along its columns and, as YAQA does, along its rows.
//
// The Hessian of the KL divergence in a matrix W is taken to be a Kronecker product, so an error E costs
// trace(G E H E'). H comes from the inputs, and G from the gradients at the outputs. See docs/calibration.md.
#pragma once

#include "base/work_file.h"
#include "calibrate/block_diagonal.h"
#include "calibrate/hessian.h"
#include "stream/tensor.h"

// X has a row for each token: the input that the quantized model gives this matrix. X0 and Y0 are the original model's
// input and the wanted output.
typedef struct {
    const Tensor *weights;  // W, as F32
    size_t first_row, rows; // one expert's, or all
    TensorType type;
    Effort effort;

    double tokens;
    const FactoredHessian *inputs;  // H = X' X, factored for the type's structure
    const FactoredHessian *outputs; // G, for each of its blocks; optional
    BlockDiagonal output_blocks;

    // At most one of these, to correct W for the errors of the matrices before it.
    const float *input_error;  // X' (X0 - X)
    const float *output_error; // (Y0 - X W')' X

    const WorkFile *file; // receives the encoded rows
    uint64_t offset;      // of the tensor's first row
} GptqMatrix;

bool gptq_quantize(const GptqMatrix *matrix, const Execution *execution, Error *error);

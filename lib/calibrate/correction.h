// Moves a matrix part of the way to the least-squares fit of the original model's outputs, so that it absorbs the
// errors of the matrices before it. This is Quantization Error Propagation (QEP).
#pragma once

#include "calibrate/gptq.h"

// The matrix's rows from `first`, which are `weights`, give what each panel's targets gain. That has its columns in
// act-order, and is the worker's scratch.
const float *find_correction(const GptqMatrix *matrix, size_t first, size_t rows, const float *weights, Worker *worker);

// With C the output error, the least-squares fit of Y0 is W + C inverse(H), of which a share is added. With H = K' D K,
// its part in E K' is C inverse(K) inverse(D), which takes one substitution.
#include "calibrate/correction.h"

#include "engine/gemm.h"

// The whole correction would fit the text's noise too, and none would let errors pile up. The share that is applied is
// MOST_CORRECTION * tokens / (tokens + HALFWAY_TOKENS_PER_COLUMN * columns).
#define MOST_CORRECTION 0.6
#define HALFWAY_TOKENS_PER_COLUMN 2

// A product with a result for each row, which does not depend on how many those are.
static bool multiply_rows(size_t rows, Gemm gemm, Worker *worker) {
    gemm.rows = rows;
    gemm.is_tile = true;
    return gemm_run(&gemm, worker);
}

// These rows of (Y0 - X W')' X. Where Y0 = X0 W', that is W (X' (X0 - X))'.
static const float *find_output_error(const GptqMatrix *matrix, size_t first, size_t rows, const float *weights,
                                      Worker *worker) {
    const size_t columns = matrix->inputs->ldl.size;
    if (matrix->output_error)
        return matrix->output_error + first * columns;

    float *product = worker_scratch(worker, rows * columns * sizeof(float));
    TRY(product);
    const Gemm gemm = {.left = operand_of_rows(weights, columns),
                       .right = operand_of_rows(matrix->input_error, columns),
                       .out = product,
                       .out_stride = columns,
                       .columns = columns,
                       .depth = columns,
                       .precision = PRECISION_INT16};
    TRY(multiply_rows(rows, gemm, worker));
    return product;
}

// Takes the panel at `first` out of the later ones, and multiplies it by inverse(D) = U U'.
static bool substitute_panel(const BlockLdl *ldl, size_t first, size_t rows, float *values, float *halfway,
                             Worker *worker) {
    const size_t columns = ldl->size, width = min_u64(ldl->panel, columns - first), end = first + width;
    const Operand solved = operand_of_rows(values + first, columns);
    if (end < columns) {
        const Gemm later = {.left = solved,
                            .right = operand_of_columns(ldl_at(ldl, first, end), ldl->stride),
                            .out = values + end,
                            .out_stride = columns,
                            .columns = columns - end,
                            .depth = width,
                            .subtract = true,
                            .precision = PRECISION_INT16};
        TRY(multiply_rows(rows, later, worker));
    }

    const float *inverse = ldl_at(ldl, first, first);
    Gemm gemm = {.left = solved,
                 .right = operand_of_columns(inverse, ldl->stride),
                 .out_stride = width,
                 .columns = width,
                 .depth = width};
    gemm.out = halfway;
    TRY(multiply_rows(rows, gemm, worker));

    gemm.left = operand_of_rows(halfway, width);
    gemm.right = operand_of_rows(inverse, ldl->stride);
    gemm.out = values + first;
    gemm.out_stride = columns;
    return multiply_rows(rows, gemm, worker);
}

const float *find_correction(const GptqMatrix *matrix, size_t first, size_t rows, const float *weights,
                             Worker *worker) {
    const FactoredHessian *inputs = matrix->inputs;
    const size_t columns = inputs->ldl.size;
    const float *output_error = find_output_error(matrix, first, rows, weights, worker);
    float *correction = worker_scratch(worker, rows * columns * sizeof(float));
    float *halfway = worker_scratch(worker, rows * inputs->ldl.panel * sizeof(float));
    TRY(output_error && correction && halfway);

    const double share =
        MOST_CORRECTION * matrix->tokens / (matrix->tokens + HALFWAY_TOKENS_PER_COLUMN * (double)columns);
    const float scale = (float)(share / inputs->mean_diagonal);
    for (size_t start = 0; start < rows * columns; start += columns)
        for (size_t j = 0; j < columns; j++)
            correction[start + j] = scale * output_error[start + inputs->order[j]];

    for (size_t panel = 0; panel < columns; panel += inputs->ldl.panel)
        TRY(substitute_panel(&inputs->ldl, panel, rows, correction, halfway, worker));
    return correction;
}

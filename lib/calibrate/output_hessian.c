// Most are read from the sensitivities. An up projection's is far too large to measure on so few tokens, and is
// derived.
//
// Its gradient is s * (D' g), where D is the down projection, g the gradient at D's output, and s the slope of each
// hidden value in the up projection's. Taking s and g to be independent, G = (the sum of s s') * (D' (D's own G) D),
// entry by entry.
#include "calibrate/output_hessian.h"

#include "engine/gemm.h"
#include "stream/ops.h"
#include "stream/scan.h"

enum { STRIP_ROWS = 512 };

typedef struct {
    const float *down; // [hidden, width]: a row for each of its outputs
    float *next;       // D's G, in whole blocks
    BlockDiagonal next_blocks;
    float *slopes;
    size_t hidden;
} Derivation;

static float *read_measured(Arena *arena, const Sensitivity *sensitivity, size_t tensor, Error *error) {
    const MatrixSensitivity *measured = &sensitivity->matrices[tensor];
    const uint64_t offset = measured->hessians + input_hessian_floats(measured) * sizeof(float);
    return sensitivity_read(arena, sensitivity, offset, block_diagonal_floats(measured->outputs), error);
}

static void damp_and_mirror(float *hessian, size_t size, double tokens) {
    const double relative = damping_for(hessian, size, output_damping(size, tokens)).relative;
    for (size_t i = 0; i < size; i++) {
        hessian[i * size + i] *= (float)(1 + relative);
        for (size_t j = 0; j < i; j++)
            hessian[j * size + i] = hessian[i * size + j];
    }
}

// The last strips are the longest, so they start first.
static bool derive_strip(void *context, uint64_t index, Worker *worker) {
    const Derivation *derivation = context;
    const BlockDiagonal blocks = derivation->next_blocks;
    const size_t hidden = derivation->hidden, first = (divide_up(hidden, STRIP_ROWS) - 1 - index) * STRIP_ROWS;
    const size_t rows = min_u64(STRIP_ROWS, hidden - first), columns = first + rows;
    float *halfway = worker_scratch(worker, rows * blocks.size * sizeof(float));
    float *product = worker_scratch(worker, rows * columns * sizeof(float));
    TRY(halfway && product);

    for (size_t block = 0; block < block_count(blocks); block++) {
        const size_t start = block_start(blocks, block), size = block_size(blocks, block);
        const Gemm gemm = {.left = operand_of_columns(derivation->down + start * hidden + first, hidden),
                           .right = operand_of_rows(derivation->next + block_offset(blocks, block), size),
                           .out = halfway + start,
                           .out_stride = blocks.size,
                           .rows = rows,
                           .columns = size,
                           .depth = size,
                           .precision = PRECISION_INT16};
        TRY(gemm_run(&gemm, worker));
    }

    const Gemm gemm = {.left = operand_of_rows(halfway, blocks.size),
                       .right = operand_of_columns(derivation->down, hidden),
                       .out = product,
                       .out_stride = columns,
                       .rows = rows,
                       .columns = columns,
                       .depth = blocks.size,
                       .precision = PRECISION_INT16};
    TRY(gemm_run(&gemm, worker));
    for (size_t row = 0; row < rows; row++) {
        float *slopes = derivation->slopes + (first + row) * hidden;
#pragma omp simd
        for (size_t i = 0; i < columns; i++)
            slopes[i] *= product[row * columns + i];
    }
    return true;
}

static bool derive(Arena *arena, const Calibration *calibration, const InputHessian *sums, Error *error) {
    const Sensitivity *sensitivity = calibration->sensitivity;
    const Execution *execution = graph_execution(calibration->graph);
    const size_t down = sums->group->down;
    Derivation derivation = {.next_blocks = sensitivity->matrices[down].outputs,
                             .slopes = sums->slopes,
                             .hidden = sensitivity->matrices[down].columns};
    TRY(derivation.next = read_measured(arena, sensitivity, down, error));
    for (size_t block = 0; block < block_count(derivation.next_blocks); block++)
        damp_and_mirror(derivation.next + block_offset(derivation.next_blocks, block),
                        block_size(derivation.next_blocks, block), (double)chunks_tokens(sensitivity->chunks));

    const Tensor *weights = tensor_decode(arena, network_tensor(calibration->original, down)->data, error);
    TRY(weights);
    float *values = arena_allocate(arena, 1, tensor_bytes(weights), error);
    TRY(values && tensor_load(weights, values, execution, error));
    derivation.down = values;
    return run_tasks(divide_up(derivation.hidden, STRIP_ROWS), derive_strip, &derivation, execution, error);
}

static bool factor_derived(Arena *arena, Step *step, const InputHessian *sums, GptqMatrix *matrix, Error *error) {
    const Calibration *calibration = step->calibration;
    Arena of_derivation = {0};
    const bool derived = derive(&of_derivation, calibration, sums, error);
    arena_free(&of_derivation);
    TRY(derived);

    FactoredHessian *factored = ARENA_NEW(arena, FactoredHessian, 1, error);
    TRY(factored);
    matrix->outputs = factored;
    matrix->output_blocks = block_diagonal(matrix->rows, matrix->rows);
    const Damping damping = derived_damping(matrix->rows, (double)chunks_tokens(calibration->sensitivity->chunks));
    return hessian_factor(arena, &step->output_factors, sums->slopes, matrix->rows, damping, UNSTRUCTURED,
                          graph_execution(calibration->graph), factored, error);
}

bool output_hessian_factor(Arena *arena, Step *step, const InputHessian *sums, size_t tensor, GptqMatrix *matrix,
                           Error *error) {
    if (sums->slopes && tensor == sums->group->up)
        return factor_derived(arena, step, sums, matrix, error);
    const Sensitivity *sensitivity = step->calibration->sensitivity;
    const BlockDiagonal blocks = sensitivity->matrices[tensor].outputs;
    if (!blocks.size)
        return true;

    const float *hessian = read_measured(arena, sensitivity, tensor, error);
    FactoredHessian *factored = ARENA_NEW(arena, FactoredHessian, block_count(blocks), error);
    TRY(hessian && factored);
    for (size_t block = 0; block < block_count(blocks); block++) {
        const size_t size = block_size(blocks, block);
        TRY(hessian_factor(arena, NULL, hessian + block_offset(blocks, block), size,
                           output_damping(size, (double)chunks_tokens(sensitivity->chunks)), UNSTRUCTURED,
                           graph_execution(step->calibration->graph), &factored[block], error));
    }
    matrix->outputs = factored;
    matrix->output_blocks = blocks;
    return true;
}

// importance[j] = (the input Hessian's error cost at j) * (the share that row feedback leaves) / (2 * tokens * rows).
#include "calibrate/column_importance.h"

#include "calibrate/hessian.h"

#include <string.h>

#define SHARE_AFTER_DERIVED_FEEDBACK 0.9 // it is 0.78 to 0.97 in three layers of SmolLM2-360M

// The sum of the output Hessian's error costs, over its trace.
static bool share_after_row_feedback(Arena *arena, BlockDiagonal blocks, const float *hessian, double tokens,
                                     Worker *worker, double *share) {
    const Execution execution = execution_within(worker);
    double trace = 0, costs = 0;
    for (size_t index = 0; index < block_count(blocks); index++) {
        const float *block = hessian + block_offset(blocks, index);
        const size_t size = block_size(blocks, index);
        FactoredHessian factored;
        TRY(hessian_factor(arena, NULL, block, size, output_damping(size, tokens), UNSTRUCTURED, &execution, &factored,
                           worker->error));
        for (size_t i = 0; i < size; i++) {
            trace += block[i * size + i];
            costs += factored.error_cost[i];
        }
    }
    *share = trace > 0 ? costs / trace : 1;
    return true;
}

static bool costs_after_column_feedback(Arena *arena, BlockDiagonal blocks, const float *hessian, double tokens,
                                        Worker *worker, float *costs) {
    const Execution execution = execution_within(worker);
    for (size_t index = 0; index < block_count(blocks); index++) {
        const size_t size = block_size(blocks, index);
        FactoredHessian factored;
        TRY(hessian_factor(arena, NULL, hessian + block_offset(blocks, index), size, input_damping(size, tokens),
                           UNSTRUCTURED, &execution, &factored, worker->error));
        memcpy(costs + block_start(blocks, index), factored.error_cost, size * sizeof(float));
    }
    return true;
}

// Experts share one importance, since a few sampled rows must stand for all of them.
static void add_expert_diagonals(const MatrixSensitivity *matrix, const float *diagonals, float *costs) {
    for (size_t expert = 0; expert < matrix->experts; expert++)
        for (size_t i = 0; i < matrix->columns; i++)
            costs[i] += diagonals[expert * matrix->columns + i];
}

static bool write_importance(Arena *arena, const Sensitivity *sensitivity, const MatrixSensitivity *matrix,
                             Worker *worker) {
    const double tokens = (double)chunks_tokens(sensitivity->chunks);
    const float *hessians =
        sensitivity_read(arena, sensitivity, matrix->hessians, hessian_floats(matrix), worker->error);
    float *importance = ARENA_NEW(arena, float, matrix->columns, worker->error);
    TRY(hessians && importance);

    if (matrix->inputs.size)
        TRY(costs_after_column_feedback(arena, matrix->inputs, hessians, tokens, worker, importance));
    else
        add_expert_diagonals(matrix, hessians, importance);

    double share = 1;
    TRY(share_after_row_feedback(arena, matrix->outputs, hessians + input_hessian_floats(matrix), tokens, worker,
                                 &share));
    if (matrix->derives_outputs)
        share = SHARE_AFTER_DERIVED_FEEDBACK;
    const float scale = (float)(share / (2 * tokens * (double)(matrix->rows * matrix->experts)));
    for (size_t i = 0; i < matrix->columns; i++)
        importance[i] *= scale;
    return work_write(sensitivity->file, matrix->importance, importance, matrix->columns * sizeof(float),
                      worker->error);
}

bool column_importance_write(const Sensitivity *sensitivity, size_t tensor, Worker *worker) {
    if (!sensitivity_covers(sensitivity, tensor))
        return true;
    Arena arena = {0};
    const bool ok = write_importance(&arena, sensitivity, &sensitivity->matrices[tensor], worker);
    arena_free(&arena);
    return ok;
}

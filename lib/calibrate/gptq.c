// Rounds each block of rows a tile at a time, from the last row and column to the first.
//
// With H = K' D K and G = L' C L, an error E = W - Q costs the sum over the tiles of trace(C (L E K') D (L E K')').
// A tile's part of L E K' is its own error plus products with those of the tiles to its right and below it, so these
// are added to its targets. Tiles on one antidiagonal need nothing of each other, and are rounded at once.
#include "calibrate/gptq.h"

#include "calibrate/correction.h"
#include "calibrate/row_feedback.h"
#include "engine/gemm.h"

#include <assert.h>
#include <string.h>

// A block's rows, where no G ties them together. Each block packs all of K, so few large ones are best.
enum { MOST_INDEPENDENT_ROWS = 512 };

// What the blocks share.
typedef struct {
    const GptqMatrix *matrix;
    BlockDiagonal row_blocks;
    float *column_costs;     // the importance by which the encoders fit scales
    float *descent_hessians; // STRETCH_COLUMNS for each column; NULL where there is no descent
} Gptq;

// Its arrays have their rows and columns in act-order.
typedef struct {
    const Gptq *gptq;
    size_t first, rows, columns, row_bytes;
    const FactoredHessian *outputs; // NULL without feedback between rows
    uint32_t *positions;            // by row
    size_t strip_rows;              // of a tile

    float *values;  // W; a tile that has been rounded holds E
    float *carried; // a tile that has been rounded holds E K', with any correction
    uint8_t *encoded;
    size_t antidiagonal; // the tiles whose strip and panel have this sum are being rounded
} RowBlock;

// All but its rows.
static FeedbackRows describe_panel(const Gptq *gptq, size_t first) {
    const GptqMatrix *matrix = gptq->matrix;
    const BlockLdl inputs = ldl_diagonal_block(&matrix->inputs->ldl, first);
    return (FeedbackRows){.type = matrix->type,
                          .effort = matrix->effort,
                          .columns = inputs.size,
                          .order = matrix->inputs->order + first,
                          .factor = inputs.values,
                          .factor_stride = inputs.stride,
                          .cost = gptq->column_costs,
                          .hessians = gptq->descent_hessians ? gptq->descent_hessians + first * STRETCH_COLUMNS : NULL};
}

static bool prepare_descent(void *context, uint64_t index, Worker *worker) {
    const Gptq *gptq = context;
    const FeedbackRows panel = describe_panel(gptq, index * PANEL_COLUMNS);
    feedback_hessians(worker->isa, &panel, gptq->descent_hessians + index * PANEL_COLUMNS * STRETCH_COLUMNS);
    return true;
}

static size_t count_strips(const RowBlock *block) { return divide_up(block->rows, block->strip_rows); }
static size_t count_panels(const RowBlock *block) { return divide_up(block->columns, PANEL_COLUMNS); }

static bool load_rows(void *context, uint64_t index, Worker *worker) {
    const RowBlock *block = context;
    const GptqMatrix *matrix = block->gptq->matrix;
    const size_t first = index * block->strip_rows, rows = min_u64(block->strip_rows, block->rows - first);
    const size_t columns = block->columns;
    const Rect rect = {.row = matrix->first_row + block->first + first, .rows = rows, .columns = columns};
    const float *weights = tensor_pull(matrix->weights, rect, worker), *correction = NULL;
    TRY(weights);
    if (matrix->input_error || matrix->output_error)
        TRY(correction = find_correction(matrix, block->first + first, rows, weights, worker));

    for (size_t i = 0; i < rows; i++) {
        const size_t start = block->positions[first + i] * columns;
        for (size_t j = 0; j < columns; j++)
            block->values[start + j] = weights[i * columns + matrix->inputs->order[j]];
        if (correction)
            memcpy(block->carried + start, correction + i * columns, columns * sizeof(float));
        else
            memset(block->carried + start, 0, columns * sizeof(float));
    }
    return true;
}

static void add_rows(Rect tile, const float *a, const float *b, size_t stride, float *out, size_t out_stride) {
    for (size_t row = 0; row < tile.rows; row++) {
#pragma omp simd
        for (size_t i = 0; i < tile.columns; i++)
            out[row * out_stride + i] = a[row * stride + i] + b[row * stride + i];
    }
}

static bool find_targets(const RowBlock *block, Rect tile, float *targets, Worker *worker) {
    const BlockLdl *inputs = &block->gptq->matrix->inputs->ldl;
    const size_t columns = block->columns, right = tile.column + tile.columns, below = tile.row + tile.rows;
    const size_t start = tile.row * columns + tile.column;
    Gemm gemm = {.left = operand_of_rows(block->values + start + tile.columns, columns),
                 .right = operand_of_rows(ldl_at(inputs, tile.column, right), inputs->stride),
                 .out = block->carried + start,
                 .out_stride = columns,
                 .rows = tile.rows,
                 .columns = tile.columns,
                 .depth = columns - right,
                 .add = true,
                 .is_tile = true,
                 .precision = PRECISION_INT16};
    TRY(gemm_run(&gemm, worker));
    add_rows(tile, block->values + start, block->carried + start, columns, targets, tile.columns);
    if (below == block->rows)
        return true;

    const BlockLdl *outputs = &block->outputs->ldl;
    gemm.left = operand_of_rows(ldl_at(outputs, tile.row, below), outputs->stride);
    gemm.right = operand_of_columns(block->carried + below * columns + tile.column, columns);
    gemm.out = targets;
    gemm.out_stride = tile.columns;
    gemm.depth = block->rows - below;
    return gemm_run(&gemm, worker);
}

static size_t first_strip_of_antidiagonal(const RowBlock *block) {
    return block->antidiagonal - min_u64(block->antidiagonal, count_panels(block) - 1);
}

static bool round_tile(void *context, uint64_t index, Worker *worker) {
    const RowBlock *block = context;
    const size_t strip = first_strip_of_antidiagonal(block) + index;
    Rect tile = {.row = strip * block->strip_rows, .column = (block->antidiagonal - strip) * PANEL_COLUMNS};
    tile.rows = min_u64(block->strip_rows, block->rows - tile.row);
    tile.columns = min_u64(PANEL_COLUMNS, block->columns - tile.column);

    FeedbackRows panel = describe_panel(block->gptq, tile.column);
    panel.rows = tile.rows;
    panel.values = worker_scratch(worker, tile.rows * tile.columns * sizeof(float));
    panel.encoded = block->encoded + tile.row * block->row_bytes;
    panel.row_bytes = block->row_bytes;
    panel.scratch = worker_scratch(worker, FEEDBACK_ROWS * PANEL_COLUMNS * sizeof(float));
    TRY(panel.values && panel.scratch);
    TRY(find_targets(block, tile, panel.values, worker));

    BlockLdl outputs = {0};
    if (block->outputs)
        outputs = ldl_diagonal_block(&block->outputs->ldl, tile.row);
    const size_t start = tile.row * block->columns + tile.column;
    TRY(round_panel(&panel, block->outputs ? &outputs : NULL, block->values + start, block->columns, worker));
    if (tile.row)
        add_rows(tile, block->values + start, block->carried + start, block->columns, block->carried + start,
                 block->columns);
    return true;
}

static bool write_rows(const RowBlock *block, Worker *worker) {
    const GptqMatrix *matrix = block->gptq->matrix;
    const size_t row_bytes = block->row_bytes;
    uint8_t *by_row = worker_scratch(worker, block->rows * row_bytes);
    TRY(by_row);
    for (size_t row = 0; row < block->rows; row++)
        memcpy(by_row + row * row_bytes, block->encoded + block->positions[row] * row_bytes, row_bytes);
    const uint64_t offset = matrix->offset + (matrix->first_row + block->first) * row_bytes;
    return work_write(matrix->file, offset, by_row, block->rows * row_bytes, worker->error);
}

// The worker lends its buffers, and the execution does the work.
static bool quantize_block(const Gptq *gptq, size_t index, Worker *worker, const Execution *execution) {
    const GptqMatrix *matrix = gptq->matrix;
    RowBlock block = {.gptq = gptq,
                      .first = block_start(gptq->row_blocks, index),
                      .rows = block_size(gptq->row_blocks, index),
                      .columns = matrix->inputs->ldl.size,
                      .outputs = matrix->outputs ? &matrix->outputs[index] : NULL};
    block.row_bytes = type_bytes(matrix->type, block.columns);
    block.strip_rows = block.outputs ? block.outputs->ldl.panel : block.rows;
    TRY(block.positions = worker_scratch(worker, block.rows * sizeof *block.positions));
    TRY(block.values = worker_scratch(worker, block.rows * block.columns * sizeof(float)));
    TRY(block.carried = worker_scratch(worker, block.rows * block.columns * sizeof(float)));
    TRY(block.encoded = worker_scratch(worker, block.rows * block.row_bytes));
    for (uint32_t position = 0; position < block.rows; position++)
        block.positions[block.outputs ? block.outputs->order[position] : position] = position;

    TRY(run_tasks(count_strips(&block), load_rows, &block, execution, worker->error));
    for (block.antidiagonal = count_strips(&block) + count_panels(&block) - 1; block.antidiagonal-- > 0;) {
        const size_t tiles =
            min_u64(block.antidiagonal + 1, count_strips(&block)) - first_strip_of_antidiagonal(&block);
        TRY(run_tasks(tiles, round_tile, &block, execution, worker->error));
    }
    return write_rows(&block, worker);
}

static bool quantize_block_alone(void *context, uint64_t index, Worker *worker) {
    const Execution execution = execution_within(worker);
    return quantize_block(context, index, worker, &execution);
}

static bool quantize_blocks_in_turn(const Gptq *gptq, const Execution *execution, Error *error) {
    Worker buffers = {.isa = execution->isa, .error = error};
    bool ok = true;
    for (size_t index = 0; ok && index < block_count(gptq->row_blocks); index++) {
        buffers.scratch_in_use = 0;
        ok = quantize_block(gptq, index, &buffers, execution);
    }
    worker_free(&buffers);
    return ok;
}

static BlockDiagonal row_blocks_of(const GptqMatrix *matrix, size_t threads) {
    if (matrix->outputs)
        return matrix->output_blocks;
    const size_t tasks = round_up(divide_up(matrix->rows, MOST_INDEPENDENT_ROWS), threads);
    return block_diagonal(matrix->rows, divide_up(matrix->rows, tasks));
}

static bool quantize_matrix(Arena *arena, const GptqMatrix *matrix, const Execution *execution, Error *error) {
    const size_t columns = tensor_columns(matrix->weights), block = matrix->inputs->structure.block;
    Gptq gptq = {.matrix = matrix, .row_blocks = row_blocks_of(matrix, (size_t)execution->threads)};
    assert(gptq.row_blocks.size == matrix->rows);

    TRY(gptq.column_costs = ARENA_NEW(arena, float, columns, error));
    for (size_t start = 0; start < columns; start += block)
        condition_importance(matrix->inputs->error_cost + start, gptq.column_costs + start, block);

    if (matrix->effort != EFFORT_FAST) {
        TRY(gptq.descent_hessians = ARENA_NEW(arena, float, STRETCH_COLUMNS *columns, error));
        TRY(run_tasks(divide_up(columns, PANEL_COLUMNS), prepare_descent, &gptq, execution, error));
    }

    const size_t blocks = block_count(gptq.row_blocks);
    if (matrix->outputs && blocks % (size_t)execution->threads)
        return quantize_blocks_in_turn(&gptq, execution, error);
    return run_tasks(blocks, quantize_block_alone, &gptq, execution, error);
}

bool gptq_quantize(const GptqMatrix *matrix, const Execution *execution, Error *error) {
    assert(matrix->weights->type == TYPE_F32);
    assert(!matrix->input_error || !matrix->output_error);
    Arena arena = {0};
    const bool ok = quantize_matrix(&arena, matrix, execution, error);
    arena_free(&arena);
    return ok;
}

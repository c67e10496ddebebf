// Looks for grids in a few short runs of each tensor. Two runs are enough to tell that ordinary weights have none.
#include "recipe/grids.h"

#include "base/numbers.h"
#include "stream/ops.h"

#define LEAST_USED_SHARE 0.25F
#define LEAST_KEPT_SHARE 0.99F // BF16 can hide the 8-bit grid of a rare block

enum { RUNS = 16, RUN_COLUMNS = 512, RUNS_TO_GIVE_UP = 2 };

// Smallest first.
static const TensorType grid_types[] = {TYPE_TQ1_0, TYPE_TQ2_0, TYPE_Q2_0, TYPE_Q2_K, TYPE_Q3_K, TYPE_Q4_0, TYPE_Q4_K,
                                        TYPE_Q4_1,  TYPE_Q5_0,  TYPE_Q5_K, TYPE_Q5_1, TYPE_Q6_K, TYPE_Q8_0};

typedef struct {
    const Model *model;
    const Tensor **values; // by tensor; NULL if it is not sampled
    TensorGrid *grids;
} Finder;

// The runs go down the tensor, and take turns across it.
static Rect place_of_run(const Tensor *values, uint64_t run) {
    const uint64_t columns = min_u64(tensor_columns(values), RUN_COLUMNS);
    return (Rect){.row = tensor_rows(values) * (2 * run + 1) / (2 * RUNS),
                  .rows = 1,
                  .column = run % (tensor_columns(values) / columns) * columns,
                  .columns = columns};
}

// Between them, Q5_1 and Q8_0 hold every grid that any type does.
static GridCount count_any_grid(Isa isa, const float *values, size_t count) {
    const GridCount with_offset = quant_count_grid_blocks(isa, TYPE_Q5_1, values, count);
    return with_offset.on_grid ? with_offset : quant_count_grid_blocks(isa, TYPE_Q8_0, values, count);
}

// Runs of equal weights, such as the rows of unused tokens, tell nothing.
static bool may_have_grid(const Tensor *values, bool *may, Worker *worker) {
    *may = false;
    for (uint64_t run = 0, ordinary = 0; run < RUNS && ordinary < RUNS_TO_GIVE_UP && !*may; run++) {
        const Rect rect = place_of_run(values, run);
        worker->scratch_in_use = 0;
        const float *weights = tensor_pull(values, rect, worker);
        TRY(weights);

        const GridCount count = count_any_grid(worker->isa, weights, rect.columns);
        *may = count.on_grid > 0;
        ordinary += count.varied > 0;
    }
    return true;
}

static bool measure_shares(const Tensor *values, TensorGrid *grid, Worker *worker) {
    worker->scratch_in_use = 0;
    const size_t columns = place_of_run(values, 0).columns;
    float *sample = worker_scratch(worker, RUNS * columns * sizeof(float));
    TRY(sample);
    for (uint64_t run = 0; run < RUNS; run++)
        TRY(tensor_compute(values, place_of_run(values, run), sample + run * columns, worker));

    for (const TensorType *type = grid_types; type < grid_types + COUNT_OF(grid_types); type++) {
        if (!type_fits(*type, tensor_columns(values)))
            continue;
        const GridCount count = quant_count_grid_blocks(worker->isa, *type, sample, RUNS * columns);
        grid->share[*type] = (float)count.on_grid / (float)max_u64(count.varied, 1);
    }
    return true;
}

static bool find_grid(void *context, uint64_t index, Worker *worker) {
    const Finder *finder = context;
    const Tensor *values = finder->values[index];
    if (!values)
        return true;

    bool may = false;
    if (!may_have_grid(values, &may, worker) || (may && !measure_shares(values, &finder->grids[index], worker)))
        return model_blame_tensor(&finder->model->tensors.items[index], worker->error);
    return true;
}

// A merge takes weights off their grid, and even a sample of one can cost a pass over the whole tensor.
static bool is_sampled(const ModelTensor *tensor) {
    const Tensor *data = tensor->data;
    return !tensor->unmerged && type_can_decode(data->type) && tensor_rows(data) > 1 && tensor_columns(data) > 0 &&
           type_fits(TYPE_Q8_0, tensor_columns(data));
}

TensorGrid *grids_find(Arena *arena, const Model *model, const Execution *execution, Error *error) {
    const size_t count = model->tensors.count;
    Finder finder = {.model = model};
    TRY(finder.values = ARENA_NEW(arena, const Tensor *, count, error));
    TRY(finder.grids = ARENA_NEW(arena, TensorGrid, count, error));
    for (size_t i = 0; i < count; i++)
        if (is_sampled(&model->tensors.items[i]))
            TRY(finder.values[i] = tensor_decode(arena, model->tensors.items[i].data, error));

    TRY(run_tasks(count, find_grid, &finder, execution, error));
    return finder.grids;
}

bool grid_is_used(const TensorGrid *grid, TensorType type) { return grid->share[type] >= LEAST_USED_SHARE; }
bool grid_is_kept(const TensorGrid *grid, TensorType type) { return grid->share[type] >= LEAST_KEPT_SHARE; }

bool grid_smallest_type(const TensorGrid *grid, TensorType *type) {
    for (size_t i = 0; i < COUNT_OF(grid_types); i++) {
        *type = grid_types[i];
        if (grid_is_kept(grid, *type))
            return true;
    }
    return false;
}

// Encodes a few rows of each tensor in every candidate type. With r the importance-weighted squared error as a share of
// the rows' own weighted squares, the prediction is sensitivity * r / (1 - r)^3.
#include "recipe/divergence.h"

#include "base/numbers.h"
#include "model/layers.h"
#include "model/roles.h"
#include "recipe/estimate.h"
#include "recipe/mixes.h"
#include "recipe/source_type.h"
#include "stream/ops.h"
#include "stream/tensor.h"

#include <math.h>
#include <stdio.h>

// Large errors do more harm than their squares say. The power sets how much more, and the limit keeps that finite.
#define LARGE_ERROR_POWER 3
#define LARGEST_ERROR_SHARE 0.9

#define LOGIT_NOISE_COST 0.3 // KL divergence for each unit of variance in the logits
#define OUTER_LAYER_WEIGHT 2 // the first and the last layer's sensitivity, against the others'

// The sample is RUNS evenly spaced runs of RUN_ROWS rows. More would steady the prediction, and slow every plan.
enum { RUN_ROWS = 16, RUNS = 3, PIECE_COLUMNS = 32768, PARTIAL_SUMS = 16 };

// Those that every back end of llama.cpp runs, without the ones that another of the same size always beats.
// Q4_0 is among those, except on a grid.
static const TensorType candidates[] = {TYPE_IQ1_S,  TYPE_IQ1_M,   TYPE_IQ2_XXS, TYPE_IQ2_XS, TYPE_IQ2_S,
                                        TYPE_Q2_K,   TYPE_IQ3_XXS, TYPE_IQ3_S,   TYPE_Q3_K,   TYPE_IQ4_XS,
                                        TYPE_IQ4_NL, TYPE_Q4_0,    TYPE_Q4_K,    TYPE_Q4_1,   TYPE_Q5_0,
                                        TYPE_Q5_K,   TYPE_Q5_1,    TYPE_Q6_K,    TYPE_Q8_0};

typedef struct {
    const Model *model;
    const Importance *importance;
    const TensorGrid *grids;
    const Tensor **values; // by tensor; NULL if it is kept
    bool tied;
    TypeDivergences *divergences;
    Progress progress;
} Predictor;

// Without calibration: the divergence for an error as large as the tensor's output, as measured on small models.
static double usual_sensitivity(const Predictor *predictor, const ModelTensor *tensor) {
    static const double by_role[ROLE_COUNT] = {
        [ROLE_OTHER] = 1.5, [ROLE_QUERY] = 0.5, [ROLE_KEY] = 0.7,  [ROLE_VALUE] = 2,      [ROLE_ATTENTION_OUTPUT] = 0.9,
        [ROLE_GATE] = 1.6,  [ROLE_UP] = 2.4,    [ROLE_DOWN] = 2.4, [ROLE_EMBEDDING] = 0.4};
    const Role role = role_of(tensor->name);
    if (role == ROLE_EMBEDDING)
        return by_role[role];

    double sensitivity = by_role[role];
    if (strstr(tensor->name, "attn_qkv"))
        sensitivity = by_role[ROLE_QUERY] + by_role[ROLE_KEY] + by_role[ROLE_VALUE];

    const int64_t layers = (int64_t)max_u64(model_number(predictor->model, "block_count", 1), 1);
    const int64_t layer = layer_of(tensor->name, NULL);
    if (layer == 0 || layer == layers - 1)
        sensitivity *= OUTER_LAYER_WEIGHT;
    return sensitivity / (double)layers;
}

// The sum of importance * (a - b)^2. Without `b` it is 0, and without `importance` that is 1.
static double weighted_squares(const float *a, const float *b, const float *importance, size_t rows, size_t columns) {
    double total = 0;
    for (size_t row = 0; row < rows; row++, a += columns, b += b ? columns : 0) {
        float sums[PARTIAL_SUMS] = {0};
        for (size_t i = 0; i < columns; i++) {
            const float error = a[i] - (b ? b[i] : 0);
            sums[i % PARTIAL_SUMS] += (importance ? importance[i] : 1) * error * error;
        }
        for (size_t i = 0; i < COUNT_OF(sums); i++)
            total += sums[i];
    }
    return total;
}

typedef struct {
    const TensorGrid *grid;
    bool calibrated;
    double rows, energy, errors[COUNT_OF(candidates)];
} Sample;

// Error feedback takes the place of a grid that the type holds only in part.
static bool uses_grid(const Sample *sample, TensorType type) {
    return sample->calibrated ? grid_is_kept(sample->grid, type) : grid_is_used(sample->grid, type);
}

static bool is_candidate(TensorType type, const Tensor *values, const Sample *sample) {
    return type_fits(type, tensor_columns(values)) && (type != TYPE_Q4_0 || uses_grid(sample, type));
}

// The rectangle lies within one matrix.
static bool add_piece(const Tensor *values, const Tensor *importance, Rect rect, Sample *sample, Worker *worker) {
    const uint64_t rows = rect.rows, matrix = rect.row / shape_size(&values->shape, 1);
    worker->scratch_in_use = 0;
    const float *exact = tensor_pull(values, rect, worker);
    float *rounded = worker_scratch(worker, rect_weights(rect) * sizeof(float));
    void *encoded = worker_scratch(worker, rect_weights(rect) * sizeof(float));
    TRY(exact && rounded && encoded);

    const float *weights = NULL;
    if (importance) {
        const Rect row = {
            .row = matrix % tensor_rows(importance), .rows = 1, .column = rect.column, .columns = rect.columns};
        TRY(weights = tensor_pull(importance, row, worker));
    }
    sample->energy += weighted_squares(exact, NULL, weights, rows, rect.columns);

    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        const EncodeTask task = {.type = candidates[i],
                                 .effort = EFFORT_NORMAL,
                                 .values = exact,
                                 .rows = rows,
                                 .columns = rect.columns,
                                 .importance = weights,
                                 .encoded = encoded,
                                 .keeps_grids = uses_grid(sample, candidates[i])};
        size_t bad = 0;
        if (!is_candidate(candidates[i], values, sample) || !quant_encode(worker->isa, &task, &bad)) {
            sample->errors[i] = INFINITY;
            continue;
        }
        quant_decode(worker->isa, candidates[i], encoded, rounded, rect_weights(rect));
        sample->errors[i] += weighted_squares(exact, rounded, weights, rows, rect.columns);
    }
    return true;
}

// Whole rows, since their energy is what an error is weighed by, but a bounded piece at a time.
static bool add_run(const Tensor *values, const Tensor *importance, uint64_t run, Sample *sample, Worker *worker) {
    const uint64_t height = shape_size(&values->shape, 1), middle = tensor_rows(values) * (2 * run + 1) / (2 * RUNS);
    Rect rect = {.rows = min_u64(RUN_ROWS, height)};
    rect.row = middle / height * height + min_u64(middle % height, height - rect.rows);
    for (; rect.column < tensor_columns(values); rect.column += rect.columns) {
        rect.columns = min_u64(tensor_columns(values) - rect.column, PIECE_COLUMNS);
        TRY(add_piece(values, importance, rect, sample, worker));
    }
    sample->rows += (double)rect.rows;
    return true;
}

// What turns the tensor's importance into the mean square of an activation.
static bool find_activation_scale(const TensorImportance *found, double *scale, Worker *worker) {
    *scale = 1;
    if (found->measured && found->entry->counts) {
        const float *tokens = tensor_pull(found->entry->counts, (Rect){.rows = 1, .columns = 1}, worker);
        TRY(tokens);
        *scale = 1 / fmax(*tokens, 1);
    } else if (found->measured) {
        *scale = 1 / fmax((double)found->entry->calls, 1);
    } else if (found->estimate) {
        TRY(estimate_mean_square(found->estimate, scale, worker));
    }
    return true;
}

// The KL divergence for an error as large as the tensor itself.
static bool find_sensitivity(const Predictor *predictor, size_t index, const Sample *sample, double *sensitivity,
                             Worker *worker) {
    const ModelTensor *tensor = &predictor->model->tensors.items[index];
    const TensorImportance *found = &predictor->importance->tensors[index];
    const double row_energy = sample->energy / sample->rows;
    if (found->absolute) {
        *sensitivity = row_energy * (double)tensor_rows(tensor->data);
        return true;
    }

    *sensitivity = usual_sensitivity(predictor, tensor);
    if (role_of(tensor->name) != (predictor->tied ? ROLE_EMBEDDING : ROLE_OUTPUT))
        return true;

    // The output matrix's error is noise on the logits, whose variance is known.
    double scale = 1;
    TRY(find_activation_scale(found, &scale, worker));
    *sensitivity = fmax(LOGIT_NOISE_COST * scale * row_energy, *sensitivity);
    return true;
}

static const Tensor *best_importance(const TensorImportance *found) {
    if (found->absolute)
        return found->absolute;
    return found->measured ? found->measured : found->estimate;
}

static bool take_sample(const Tensor *values, const Tensor *importance, Sample *sample, Worker *worker) {
    const Execution execution = execution_within(worker);
    TRY(tensor_prepare(values, &execution, worker->error));
    for (uint64_t run = 0; run < RUNS; run++)
        TRY(add_run(values, importance, run, sample, worker));
    return true;
}

static bool predict_tensor(void *context, uint64_t index, Worker *worker) {
    Predictor *predictor = context;
    const ModelTensor *tensor = &predictor->model->tensors.items[index];
    const TensorImportance *found = &predictor->importance->tensors[index];
    float *divergence = predictor->divergences[index].of_type;
    for (TensorType type = 0; type < TYPE_COUNT; type++)
        divergence[type] = INFINITY;
    if (!predictor->values[index])
        return true;

    Sample sample = {.grid = &predictor->grids[index], .calibrated = found->calibrated};
    if (!take_sample(predictor->values[index], best_importance(found), &sample, worker))
        return model_blame_tensor(tensor, worker->error);
    double sensitivity = 0;
    TRY(find_sensitivity(predictor, index, &sample, &sensitivity, worker));

    const bool has_importance = found->measured || found->calibrated;
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        const bool needs_importance = type_without_imatrix(candidates[i]) != candidates[i];
        if (!isfinite(sample.errors[i]) || (needs_importance && !has_importance))
            continue;
        const double share = sample.energy > 0 ? fmin(sample.errors[i] / sample.energy, LARGEST_ERROR_SHARE) : 0;
        divergence[candidates[i]] = (float)(sensitivity * share / pow(1 - share, LARGE_ERROR_POWER));
        if (grid_is_kept(sample.grid, candidates[i])) // what differs is only the source's own rounding
            divergence[candidates[i]] = 0;
    }

    // Keeping the tensor costs nothing, and F16 counts as keeping an F32 one.
    const TensorType kept = usual_kept_type(tensor);
    divergence[kept == TYPE_F32 ? TYPE_F16 : kept] = 0;
    return progress_add(&predictor->progress, 0, worker->error);
}

TypeDivergences *divergences_predict(Arena *arena, const Model *model, const Importance *importance,
                                     const TensorGrid *grids, const Execution *execution, Error *error) {
    const size_t count = model->tensors.count;
    Predictor predictor = {
        .model = model, .importance = importance, .grids = grids, .tied = true, .progress = {.execution = execution}};
    TRY(predictor.values = ARENA_NEW(arena, const Tensor *, count, error));
    TRY(predictor.divergences = ARENA_NEW(arena, TypeDivergences, count, error));

    for (size_t i = 0; i < count; i++) {
        const ModelTensor *tensor = &model->tensors.items[i];
        if (role_of(tensor->name) == ROLE_OUTPUT)
            predictor.tied = false;
        if (!reason_to_keep(tensor, is_language_model(model)))
            TRY(predictor.values[i] = tensor_decode(arena, tensor->data, error));
    }

    TRY(run_tasks(count, predict_tensor, &predictor, execution, error));
    return predictor.divergences;
}

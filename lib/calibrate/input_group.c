// Hands each matrix to GPTQ with its Hessians.
#include "calibrate/input_group.h"

#include "calibrate/output_hessian.h"
#include "stream/ops.h"

#include <assert.h>
#include <string.h>

// Experts whose Hessians do not fit take another pass over the text.
#define LEAST_EXPERT_HESSIAN_BUDGET (512 * MIB)

uint64_t expert_hessian_budget(const Tensor *weights) {
    return max_u64(LEAST_EXPERT_HESSIAN_BUDGET, tensor_bytes(weights));
}

// One Hessian, and its factors for the last type that needed them.
typedef struct {
    const float *hessian;
    size_t size;
    double tokens;
    Scratch *room;
    Arena arena;
    FactoredHessian factored;
} SharedFactors;

static bool same_structure(BlockStructure a, BlockStructure b) {
    return a.unit == b.unit && a.group == b.group && a.block == b.block;
}

// Rounds the matrix for each result that holds it. `matrix` has its rows and its other statistics.
static bool quantize_with(const Calibration *calibration, size_t tensor, GptqMatrix matrix, SharedFactors *shared,
                          Error *error) {
    const Execution *execution = graph_execution(calibration->graph);
    matrix.effort = calibration->effort;
    matrix.tokens = shared->tokens;
    matrix.inputs = &shared->factored;

    for (size_t i = 0; i < calibration->result_count; i++) {
        const Calibrated *result = calibration->results[i];
        if (!calibrated_holds(result, tensor))
            continue;
        matrix.type = calibrated_type(result, tensor);
        matrix.file = result->file;
        matrix.offset = result->offsets[tensor];

        const BlockStructure structure = block_structure(matrix.type);
        if (!same_structure(structure, shared->factored.structure)) {
            arena_free(&shared->arena);
            TRY(hessian_factor(&shared->arena, shared->room, shared->hessian, shared->size,
                               input_damping(shared->size, shared->tokens), structure, execution, &shared->factored,
                               error));
        }
        TRY(gptq_quantize(&matrix, execution, error));
        TRY(progress_add(calibration->progress, 0, error));
    }
    return true;
}

static bool describe_matrix(Arena *arena, const Calibration *calibration, size_t tensor, GptqMatrix *matrix,
                            Error *error) {
    *matrix = (GptqMatrix){.rows = calibration->sensitivity->matrices[tensor].rows};
    TRY(matrix->weights = tensor_decode(arena, network_tensor(calibration->original, tensor)->data, error));
    return tensor_prepare(matrix->weights, graph_execution(calibration->graph), error);
}

static bool blame(const Calibration *calibration, size_t tensor, Error *error) {
    return model_blame_tensor(network_tensor(calibration->original, tensor), error);
}

// The `index`th of the experts that were gathered, in each of the group's matrices.
static bool quantize_expert(Step *step, const InputHessian *sums, const GptqMatrix *members, size_t index,
                            Error *error) {
    const Calibration *calibration = step->calibration;
    const size_t *tensors = sums->group->tensors, size = calibration->sensitivity->matrices[tensors[0]].columns;
    SharedFactors shared = {.hessian = sums->hessians + index * size * size,
                            .size = size,
                            .tokens = sums->tokens[index],
                            .room = &step->factors};
    bool ok = true;
    for (size_t i = 0; ok && i < sums->group->count; i++) {
        GptqMatrix matrix = members[i];
        matrix.first_row = (sums->experts.first + index) * matrix.rows;
        matrix.input_error = sums->input_error;
        matrix.output_error = sums->output_error;
        if (!quantize_with(calibration, tensors[i], matrix, &shared, error))
            ok = blame(calibration, tensors[i], error);
    }
    arena_free(&shared.arena);
    return ok;
}

static bool quantize_group(Arena *arena, Step *step, const InputHessian *sums, Error *error) {
    const Calibration *calibration = step->calibration;
    const InputGroup *group = sums->group;
    assert(group->count > 0);
    GptqMatrix members[MAX_USES] = {0};
    for (size_t i = 0; i < group->count; i++)
        if (!describe_matrix(arena, calibration, group->tensors[i], &members[i], error) ||
            !output_hessian_factor(arena, step, sums, group->tensors[i], &members[i], error))
            return blame(calibration, group->tensors[i], error);

    for (size_t i = 0; i < sums->experts.count; i++)
        TRY(quantize_expert(step, sums, members, i, error));
    return true;
}

static size_t experts_of(const Calibration *calibration, const InputGroup *group) {
    return calibration->sensitivity->matrices[group->tensors[0]].experts;
}

static size_t floats_of(const Calibration *calibration, const InputHessian *sums) {
    const size_t columns = calibration->sensitivity->matrices[sums->group->tensors[0]].columns;
    return sums->experts.count * columns * columns;
}

static size_t slope_floats(const Calibration *calibration, const InputGroup *group) {
    const size_t rows = group->derives ? calibration->sensitivity->matrices[group->up].rows : 0;
    return rows * rows;
}

static bool place_hessians(Step *step, InputHessian *sums, size_t count, Error *error) {
    size_t floats = 0;
    for (size_t i = 0; i < count; i++)
        floats += floats_of(step->calibration, &sums[i]) + slope_floats(step->calibration, sums[i].group);
    float *room = scratch_reserve(&step->hessians, floats * sizeof(float), error);
    TRY(room);
    memset(room, 0, floats * sizeof(float));

    for (size_t i = 0; i < count; i++) {
        sums[i].hessians = room;
        room += floats_of(step->calibration, &sums[i]);
        sums[i].slopes = sums[i].group->derives ? room : NULL;
        room += slope_floats(step->calibration, sums[i].group);
    }
    return true;
}

// Takes those of `experts` that each group has.
static bool quantize_experts(Arena *arena, Step *step, const InputGroup *groups, size_t count, Span experts,
                             Error *error) {
    const Calibration *calibration = step->calibration;
    InputHessian sums[MAX_USES] = {0};
    size_t started = 0;
    for (const InputGroup *group = groups; group < groups + count; group++) {
        const size_t end = min_u64(experts.first + experts.count, experts_of(calibration, group));
        if (end <= experts.first)
            continue;
        const Span own = {.first = experts.first, .count = end - experts.first};
        sums[started++] = (InputHessian){.group = group, .experts = own};
    }
    TRY(place_hessians(step, sums, started, error));
    for (size_t i = 0; i < started; i++)
        TRY(input_hessian_start(arena, calibration, &sums[i], error));

    TRY(input_hessians_gather(step, sums, started, error));
    for (size_t i = 0; i < started; i++)
        TRY(quantize_group(arena, step, &sums[i], error));
    return true;
}

bool input_groups_quantize(Step *step, const InputGroup *groups, size_t count, Error *error) {
    const Calibration *calibration = step->calibration;
    uint64_t experts = 0, budget = 0, bytes_per_expert = 0;
    for (const InputGroup *group = groups; group < groups + count; group++) {
        assert(group->count > 0);
        const Tensor *weights = network_tensor(calibration->original, group->tensors[0])->data;
        experts = max_u64(experts, experts_of(calibration, group));
        budget = max_u64(budget, expert_hessian_budget(weights));
        if (experts_of(calibration, group) > 1)
            bytes_per_expert += tensor_columns(weights) * tensor_columns(weights) * sizeof(float);
    }

    const size_t at_once = bytes_per_expert ? max_u64(budget / bytes_per_expert, 1) : 1;
    for (size_t first = 0; first < experts; first += at_once) {
        Arena arena = {0};
        const bool ok = quantize_experts(&arena, step, groups, count, (Span){.first = first, .count = at_once}, error);
        arena_free(&arena);
        TRY(ok);
    }
    return true;
}

static bool quantize_embedding(const Calibration *calibration, size_t tensor, Arena *arena, Error *error) {
    const Sensitivity *sensitivity = calibration->sensitivity;
    const MatrixSensitivity *measured = &sensitivity->matrices[tensor];
    GptqMatrix matrix;
    TRY(describe_matrix(arena, calibration, tensor, &matrix, error));

    SharedFactors shared = {.size = measured->columns, .tokens = (double)chunks_tokens(sensitivity->chunks)};
    TRY(shared.hessian =
            sensitivity_read(arena, sensitivity, measured->hessians, input_hessian_floats(measured), error));
    const bool ok = quantize_with(calibration, tensor, matrix, &shared, error);
    arena_free(&shared.arena);
    return ok;
}

bool embedding_quantize(const Calibration *calibration, Error *error) {
    const size_t tensor = calibration->original->embedding;
    Arena arena = {0};
    const bool ok = quantize_embedding(calibration, tensor, &arena, error);
    arena_free(&arena);
    if (!ok)
        return blame(calibration, tensor, error);
    return true;
}

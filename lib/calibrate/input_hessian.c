// With w a token's weight, x and x0 its input in the quantized and the original model, and y and y0 the outputs:
//
//   hessian = sum of w x x'      input_error = sum of w x (x0 - x)'      output_error = sum of w (y0 - y) x'
#include "calibrate/input_hessian.h"

#include "calibrate/sink_weight.h"
#include "network/batch.h"

#include <assert.h>

// One model's graph for a slice.
typedef struct {
    Pass pass;
    gk_tensor *result;
} SideGraph;

static gk_tensor *weigh(gk_tensor *x, gk_tensor *root_weights) { return root_weights ? gk_mul(x, root_weights) : x; }

// A weight for each of the input's rows.
static gk_tensor *tile_weights(const Pass *pass, const float *by_position, const gk_tensor *input) {
    const Chunks chunks = pass->chunks;
    gk_tensor *of_chunk = gk_input(pass->graph, GK_F32, GK_SHAPE(1, chunks.length), by_position);
    return gk_reshape(gk_broadcast(of_chunk, GK_SHAPE(1, chunks.length, chunks.count)),
                      shape_with(gk_shape_of(input), 0, 1));
}

// Each hidden value depends on one output, so the gradient of their sum holds each one's slope.
static gk_tensor *slopes_of(const Use *up) {
    gk_tensor *slopes = NULL;
    graph_gradients(&(GradientSeed){.output = up->hidden}, 1, &up->output, 1, &slopes);
    return slopes;
}

// y0 - y. A matrix that writes to the residual stream also makes up for the error that the stream already has.
static gk_tensor *output_difference(const SideGraph *original, const SideGraph *quantized, size_t index) {
    const Use *use = &quantized->pass.uses[index];
    if (use->writes_residual)
        return gk_sub(original->result, quantized->result);

    // The input and the output of a lone expert have their rows in the same order, but on other axes.
    return gk_reshape(gk_sub(original->pass.uses[index].output, use->output),
                      shape_with(gk_shape_of(use->input), 0, node_columns(use->output)));
}

// `source` gives the inputs. The sums average their rounding errors out, and are damped later, so 8 bits are enough.
static void build_sums(const InputHessian *sums, const SideGraph *source, const SideGraph *original, bool is_measured,
                       Outputs *outputs) {
    gk_graph *graph = source->pass.graph;
    const size_t index = sums->group->first_use;
    const Use *use = &source->pass.uses[index];
    gk_tensor *root_weights = NULL;
    if (sums->root_weights)
        root_weights = tile_weights(&source->pass, sums->root_weights, use->input);
    gk_tensor *x = weigh(use->input, root_weights);

    const Precision usual = graph_set_precision(graph, PRECISION_INT8);
    if (!use->ends)
        outputs_add(graph, outputs, node_add_gram(x, sums->hessians));
    else
        outputs_add(graph, outputs, node_add_outer(x, x, use->ends, sums->experts, sums->hessians));
    if (sums->slopes && is_measured)
        outputs_add(graph, outputs,
                    node_add_gram(unit_rows(slopes_of(&source->pass.uses[sums->group->up_use])), sums->slopes));
    graph_set_precision(graph, usual);
    if (sums->input_error) {
        gk_tensor *difference = weigh(gk_sub(original->pass.uses[index].input, use->input), root_weights);
        outputs_add(graph, outputs, node_add_outer(difference, x, NULL, sums->experts, sums->input_error));
    } else if (sums->output_error) {
        gk_tensor *difference = weigh(output_difference(original, source, index), root_weights);
        outputs_add(graph, outputs, node_add_outer(x, difference, NULL, sums->experts, sums->output_error));
    }
    if (use->ends)
        outputs_add(graph, outputs, use->ends);
}

static void count_tokens(const InputHessian *sums, const Pass *pass) {
    const Use *use = &pass->uses[sums->group->first_use];
    for (size_t i = 0; i < sums->experts.count; i++)
        sums->tokens[i] += (double)group_rows(use->ends, sums->experts.first + i, node_rows(use->input)).count;
}

static bool gather_slice(const Step *step, const InputHessian *sums, size_t count, size_t first, bool advances,
                         Error *error) {
    const Calibration *calibration = step->calibration;
    gk_graph *graph = calibration->graph;
    gk_graph_clear(graph);
    SideGraph source, original;
    TRY(source.result =
            step_build(step, calibration->method.corrects ? QUANTIZED : ORIGINAL, first, &source.pass, error));
    original = source;
    if (sums->input_error || sums->output_error)
        TRY(original.result = step_build(step, ORIGINAL, first, &original.pass, error));

    Outputs outputs = {0};
    for (size_t i = 0; i < count; i++)
        build_sums(&sums[i], &source, &original, first < calibration->sensitivity->chunks.count, &outputs);
    if (advances) {
        outputs_add(graph, &outputs, original.result);
        pass_add_stores(&original.pass, &outputs);
    }
    TRY(graph_compute(graph, outputs.items, outputs.count, error));

    for (size_t i = 0; i < count; i++)
        count_tokens(&sums[i], &source.pass);
    if (advances)
        TRY(step_store(step, ORIGINAL, first, original.result, error));
    return progress_add(calibration->progress, 0, error);
}

bool input_hessians_gather(Step *step, const InputHessian *sums, size_t count, Error *error) {
    const Calibration *calibration = step->calibration;
    assert(count == 1 || !calibration->method.corrects);
    bool advances = !step->original_advanced && step->number < network_steps(calibration->original);
    if (calibration->method.corrects)
        advances &= sums->output_error && sums->group->writes_residual;

    for (size_t first = 0; first < calibration->chunks.count; first += step->slice_chunks)
        TRY(gather_slice(step, sums, count, first, advances, error));
    step->original_advanced |= advances;
    return true;
}

// The input error serves a whole group. A lone matrix takes the output error where that is the smaller, or where it
// covers the residual stream.
static bool allocate_error(Arena *arena, const InputGroup *group, const MatrixSensitivity *matrix, InputHessian *sums,
                           Error *error) {
    const bool by_outputs = group->count == 1 && (group->writes_residual || matrix->rows < matrix->columns);
    const size_t floats = (by_outputs ? matrix->rows : matrix->columns) * matrix->columns;
    if (by_outputs)
        TRY(sums->output_error = ARENA_NEW(arena, float, floats, error));
    else
        TRY(sums->input_error = ARENA_NEW(arena, float, floats, error));
    return true;
}

bool input_hessian_start(Arena *arena, const Calibration *calibration, InputHessian *sums, Error *error) {
    const InputGroup *group = sums->group;
    const MatrixSensitivity *matrix = &calibration->sensitivity->matrices[group->tensors[0]];
    const Span experts = sums->experts;
    TRY(sums->tokens = ARENA_NEW(arena, double, experts.count, error));

    // Small errors send a token to other experts, so no other pass has weights or outputs for those.
    if (matrix->experts > 1)
        return true;
    TRY(sums->root_weights = root_token_weights(arena, calibration, group->tensors, group->count, error));
    if (calibration->method.corrects)
        TRY(allocate_error(arena, group, matrix, sums, error));
    return true;
}

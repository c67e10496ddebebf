// Counts bytes, and times one GEMM. The constants are rough.
#include "job/analysis_needs.h"

#include "base/system.h"
#include "calibrate/distill.h"
#include "calibrate/fisher.h"
#include "calibrate/input_group.h"
#include "calibrate/score.h"
#include "model/layers.h"

#include <math.h>

// A forward pass also packs, attends and reads its weights.
#define PASS_TIME_PER_GEMM_TIME 1.15

enum { TIMED_SIZE = 768, TIMED_RUNS = 5 };

// The memory of a step is reckoned from its largest matrix.
enum {
    LAYER_WEIGHT_COPIES = 4, // for the step's other matrices too
    END_WEIGHT_COPIES = 2,
    DISTILL_BYTES_PER_WEIGHT = 16,
    ACTIVATION_COPIES = 5,
    ROW_BLOCK_COPIES = 2,
    BATCH_COPIES = 2, // the states and their gradients
    LOGIT_COPIES = 3,
};

// The fastest run counts, since the others show a cold start or another program's moment.
static bool time_gemm(Arena *arena, Precision precision, const Execution *execution, double *seconds_per_operation,
                      Error *error) {
    gk_graph *graph = graph_in_arena(arena, execution, error);
    TRY(graph);
    graph_set_precision(graph, precision);
    const float *zeros = graph_allocate(graph, TIMED_SIZE * TIMED_SIZE, sizeof(float));
    gk_tensor *square = gk_input(graph, GK_F32, GK_SHAPE(TIMED_SIZE, TIMED_SIZE), zeros);
    gk_tensor *product = gk_matmul(square, square);

    double least = INFINITY;
    for (int i = 0; i < TIMED_RUNS; i++) {
        const double start = system_seconds();
        TRY(graph_compute(graph, &product, 1, error));
        least = fmin(least, system_seconds() - start);
    }
    *seconds_per_operation = least / (2.0 * TIMED_SIZE * TIMED_SIZE * TIMED_SIZE);
    return true;
}

static bool is_in_layer(const Network *network, size_t tensor) {
    return layer_of(network_tensor(network, tensor)->name, NULL) != NO_LAYER;
}

static size_t experts_used(const Network *network) { return max_u64(network_experts_used(network), 1); }

static size_t batch_tokens(const Analysis *analysis) {
    const Chunks chunks = analysis->chunks;
    return min_u64(batch_chunks(analysis->original, chunks.length), chunks.count) * chunks.length;
}

static uint64_t step_memory(const Analysis *analysis, size_t tensor, int threads) {
    const Network *network = analysis->original;
    const MatrixSensitivity *matrix = &analysis->sensitivity.matrices[tensor];
    const Tensor *data = network_tensor(network, tensor)->data;
    const bool in_layer = is_in_layer(network, tensor);

    uint64_t weights = (in_layer ? LAYER_WEIGHT_COPIES : END_WEIGHT_COPIES) * tensor_bytes(data);
    if (in_layer && analysis->options.distill)
        weights += DISTILL_BYTES_PER_WEIGHT * tensor_weights(data);

    const uint64_t hessian = matrix->columns * matrix->columns * sizeof(float);
    // Besides the sums: their factors, the errors against the original, and an up projection's G with its factors.
    const bool derives = in_layer && analysis->method.feeds_rows && matrix->experts == 1;
    const uint64_t copies = 1 + (uint64_t)analysis->method.corrects + (derives ? 2 : 0);
    const uint64_t hessians = min_u64(matrix->experts * hessian, expert_hessian_budget(data)) + copies * hessian;

    const size_t length = analysis->chunks.length;
    const uint64_t slice_rows = experts_used(network) * slice_chunks(network, length) * length;
    const uint64_t activations = ACTIVATION_COPIES * slice_rows * (matrix->columns + (in_layer ? matrix->rows : 0));
    const uint64_t rows_at_once = derives ? matrix->rows : (uint64_t)threads * OUTPUT_BLOCK;
    const uint64_t row_blocks = ROW_BLOCK_COPIES * rows_at_once * matrix->columns;
    return weights + hessians + (activations + row_blocks) * sizeof(float);
}

static uint64_t count_memory(const Analysis *analysis, int threads) {
    const Network *network = analysis->original;
    uint64_t largest_step = 0;
    for (size_t i = 0; i < network->model.tensors.count; i++)
        largest_step = max_u64(largest_step, step_memory(analysis, i, threads));

    const uint64_t states = BATCH_COPIES * batch_tokens(analysis) / network->length * batch_floats_per_chunk(network);
    const uint64_t logits = LOGIT_COPIES * head_rows(network) * network->vocabulary;
    return largest_step + (states + logits) * sizeof(float);
}

// The backward pass's temporary files are gone before calibration's are made.
static uint64_t count_scratch(const Analysis *analysis, const Calibrated *largest, size_t missing_results) {
    const Network *network = analysis->original;
    uint64_t kept = missing_results * largest->size;
    uint64_t temporary = hidden_state_bytes(network, analysis->chunks, analysis->method);
    if (analysis->options.distill)
        temporary += distill_scratch_bytes(network, largest, analysis->chunks);

    if (!analysis->sensitivity.file) {
        kept += analysis->sensitivity.size;
        temporary = max_u64(temporary, fisher_scratch_used(network, &analysis->sensitivity));
    }
    return kept + temporary;
}

bool analysis_needs(const Analysis *analysis, const Calibrated *largest, size_t missing_results,
                    const Execution *execution, Needs *needs) {
    Arena arena = {0};
    double seconds_per_operation = 0;
    const bool timed =
        time_gemm(&arena, analysis->method.precision, execution, &seconds_per_operation, analysis->error);
    arena_free(&arena);
    TRY(timed);

    const double operations = (double)analysis_work(analysis, missing_results) * analysis->costs.operations_per_unit;
    *needs = (Needs){.memory =
                         max_u64(count_memory(analysis, execution->threads), analysis->own_text.generator.waves.memory),
                     .scratch = count_scratch(analysis, largest, missing_results),
                     .seconds = PASS_TIME_PER_GEMM_TIME * operations * seconds_per_operation};
    return true;
}

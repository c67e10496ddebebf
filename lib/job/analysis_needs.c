// Estimates what an analysis will take.
#include "job/analysis.h"

#include "base/system.h"
#include "calibrate/score.h"
#include "model/layers.h"

// Of the time in products, the rest of the work adds this much again, as measured on small models.
#define OVERHEAD 1.7

static bool time_products(const Execution *execution, double *flops, Error *error) {
    enum { SIZE = 768 };
    Arena arena = {0};
    gk_graph *graph = graph_in_arena(&arena, execution, error);
    gk_graph_allow_bf16(graph, true);
    gk_tensor *square = node_constant(graph, TYPE_F32, GK_SHAPE(SIZE, SIZE)), *product = gk_matmul(square, square);
    bool ok = graph != NULL;
    for (int i = 0; ok && i < 3; i++) {
        const double start = system_seconds();
        ok = pass_compute(&(Pass){.graph = graph}, &product, 1, error);
        *flops = 2.0 * SIZE * SIZE * SIZE / (system_seconds() - start);
    }
    arena_free(&arena);
    return ok;
}

bool analysis_needs(const Analysis *analysis, const Calibrated *largest, size_t missing_results,
                    const Execution *execution, Needs *needs) {
    const Network *network = analysis->original;
    const Sensitivity *sensitivity = &analysis->sensitivity;
    const size_t length = analysis->chunks.length, used = network_count(network, "expert_used_count", 0, 1);
    double multiplied = 0, refitting = 0, flops = 0;
    uint64_t largest_step = 0;
    for (size_t i = 0; i < network->model.tensors.count; i++) {
        const SensitivityPart *part = &sensitivity->parts[i];
        const Tensor *data = network_tensor(network, i)->data;
        const bool in_layer = layer_of(network_tensor(network, i)->name, NULL) != NO_LAYER;
        const uint64_t square = part->columns * part->columns;
        multiplied +=
            in_layer || i == network->output ? (double)(part->columns * part->rows * min_u64(part->experts, used)) : 0;
        refitting += (double)part->experts * (double)square * (double)(part->columns + 8 * part->rows) +
                     4000.0 * (double)tensor_weights(data);
        const uint64_t weights =
            in_layer ? 6 * tensor_bytes(data) + (analysis->options.distill ? 16 * tensor_weights(data) : 0)
                     : 2 * tensor_bytes(data);
        const uint64_t covariances =
            min_u64(part->experts * square * sizeof(float), max_u64(EXPERT_COVARIANCE_BYTES, tensor_bytes(data))) +
            2 * square * sizeof(float);
        const uint64_t slice =
            (part->columns + (in_layer ? part->rows : 0)) * used * slice_chunks(network, length) * length;
        largest_step =
            max_u64(largest_step,
                    weights + covariances +
                        (8 * slice + 4 * (uint64_t)execution->threads * OUTPUT_BLOCK * part->columns) * sizeof(float));
    }
    TRY(time_products(execution, &flops, analysis->error));
    const size_t batch_tokens = min_u64(batch_chunks(network, length), analysis->chunks.count) * length;
    const double passes = (double)analysis_work(analysis, missing_results) / (double)network_steps(network);
    *needs = (Needs){largest_step +
                         (2 * batch_tokens * network->state_width + 3 * head_rows(network) * network->vocabulary) *
                             sizeof(float),
                     missing_results * largest->size,
                     (OVERHEAD * 2 * multiplied * passes + refitting * (double)missing_results) / flops};
    const uint64_t calibrating =
        calibration_state_bytes(network, analysis->chunks) +
        (analysis->options.distill ? distill_scratch_bytes(network, largest, analysis->chunks) : 0);
    needs->scratch += sensitivity->file
                          ? calibrating
                          : sensitivity->size + max_u64(calibrating, backward_scratch_bytes(network, batch_tokens));
    return true;
}

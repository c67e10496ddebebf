// The file holds a checkpoint, residuals as [slot][side][chunk][token][width], and then each side's shared KV caches.
// Those need no slots: one step writes a cache, and only later steps read it.
#include "calibrate/hidden_states.h"

#include "network/batch.h"

#include <assert.h>
#include <stdlib.h>

static uint64_t residual_bytes(const Network *network, Chunks chunks) {
    return chunks_tokens(chunks) * network->width * sizeof(float);
}

static uint64_t shared_kv_bytes(const Network *network, Chunks chunks) {
    return chunks.count * network->shared_state_floats * sizeof(float);
}

static size_t side_count(Method method) { return method.corrects ? SIDE_COUNT : 1; }

uint64_t hidden_state_bytes(const Network *network, Chunks chunks, Method method) {
    return CHECKPOINT_BYTES +
           side_count(method) * (STATE_SLOTS * residual_bytes(network, chunks) + shared_kv_bytes(network, chunks));
}

static uint64_t residual_offset(const Calibration *calibration, size_t slot, Side side, size_t chunk) {
    assert(slot < STATE_SLOTS);
    const Chunks all = calibration->chunks;
    const uint64_t chunk_bytes = residual_bytes(calibration->original, chunks_slice(all, 0, 1));
    return CHECKPOINT_BYTES + ((slot * side_count(calibration->method) + side) * all.count + chunk) * chunk_bytes;
}

static uint64_t shared_kv_offset(const Calibration *calibration, const StatePart *part, Side side, size_t chunk) {
    const Network *network = calibration->original;
    const Chunks all = calibration->chunks;
    return CHECKPOINT_BYTES + STATE_SLOTS * side_count(calibration->method) * residual_bytes(network, all) +
           side * shared_kv_bytes(network, all) + state_offset(part, all.count, chunk) * sizeof(float);
}

static void free_buffers(void *context) {
    Step *step = context;
    free(step->hessians.bytes);
    free(step->factors.bytes);
    free(step->output_factors.bytes);
}

bool step_start(Arena *arena, const Calibration *calibration, Step *step, Error *error) {
    const Network *network = calibration->original;
    *step = (Step){.calibration = calibration, .slice_chunks = slice_chunks(network, calibration->chunks.length)};
    TRY(arena_defer(arena, free_buffers, step, error));

    const size_t floats = step->slice_chunks * calibration->chunks.length * network->width;
    for (Side side = 0; side < side_count(calibration->method); side++) {
        TRY(step->residuals[side] = ARENA_NEW(arena, float, floats, error));
        TRY(layer_states_start(arena, network, step->slice_chunks, false, &step->shared_kv[side], error));
    }
    return true;
}

static Pass slice_pass(const Step *step, Side side, size_t first) {
    const Calibration *calibration = step->calibration;
    return (Pass){.network = side == ORIGINAL ? calibration->original : calibration->quantized,
                  .graph = calibration->graph,
                  .chunks = chunks_slice(calibration->chunks, first, step->slice_chunks),
                  .states = step->shared_kv[side],
                  .packs = step->number < network_steps(calibration->original)};
}

// Reads or writes a slice's part of the cache, whichever the step does with it.
static bool move_shared_kv(const Step *step, Side side, size_t first, Error *error) {
    const Calibration *calibration = step->calibration;
    const NetworkStep *kind = &calibration->original->steps[step->number];
    const StatePart *parts = calibration->original->states[kind->kv_source].parts;
    const size_t chunks = chunks_slice(calibration->chunks, first, step->slice_chunks).count;

    for (const StatePart *part = parts; part < parts + STATE_PARTS; part++) {
        const uint64_t offset = shared_kv_offset(calibration, part, side, first);
        const size_t bytes = chunks * part->floats * sizeof(float);
        float *values = state_values(&step->shared_kv[side], part, 0);
        if (kind->writes_shared_kv)
            TRY(work_write(calibration->files.scratch, offset, values, bytes, error));
        else
            TRY(work_read(calibration->files.scratch, offset, values, bytes, error));
    }
    return true;
}

gk_tensor *step_build(const Step *step, Side side, size_t first, Pass *pass, Error *error) {
    *pass = slice_pass(step, side, first);
    const uint64_t offset = residual_offset(step->calibration, step->read_slot, side, first);
    const size_t bytes = residual_bytes(pass->network, pass->chunks);
    TRY(work_read(step->calibration->files.scratch, offset, step->residuals[side], bytes, error));
    if (pass->network->steps[step->number].reads_shared_kv)
        TRY(move_shared_kv(step, side, first, error));

    gk_tensor *result = pass_step(pass, step->number, pass_input(pass, step->residuals[side]));
    TRY(graph_check(pass->graph, error));
    return result;
}

bool step_store(const Step *step, Side side, size_t first, const gk_tensor *result, Error *error) {
    assert(step->write_slot != step->read_slot);
    const Batch slice = {.pass = slice_pass(step, side, first), .residuals = step->residuals[side]};
    TRY(batch_check_finite(&slice, step->number, 0, result, error));
    if (slice.pass.network->steps[step->number].writes_shared_kv)
        TRY(move_shared_kv(step, side, first, error));

    const uint64_t offset = residual_offset(step->calibration, step->write_slot, side, first);
    return work_write(step->calibration->files.scratch, offset, gk_data(result), node_count(result) * sizeof(float),
                      error);
}

bool step_advance(const Step *step, Side side, Error *error) {
    const Calibration *calibration = step->calibration;
    for (size_t first = 0; first < calibration->chunks.count; first += step->slice_chunks) {
        gk_graph_clear(calibration->graph);
        Pass pass;
        gk_tensor *result = step_build(step, side, first, &pass, error);
        TRY(result);

        Outputs outputs = {0};
        outputs_add(pass.graph, &outputs, result);
        pass_add_stores(&pass, &outputs);
        TRY(graph_compute(pass.graph, outputs.items, outputs.count, error));
        TRY(step_store(step, side, first, result, error));
        TRY(progress_add(calibration->progress, 0, error));
    }
    return true;
}

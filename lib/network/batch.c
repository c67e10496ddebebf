// Runs steps over a batch, in slices whose activations stay in cache.
#include "network/batch.h"

#include "base/numbers.h"
#include "execution/tasks.h"
#include "quants/quants.h"

#include <assert.h>

// Each expert sees only some of the tokens, and its weights are decoded anew for each slice.
enum { BATCH_TOKENS = 4096, SLICE_TOKENS = 1024, EXPERT_SLICE_TOKENS = 2048 };
enum { STORED_ROWS = 64 }; // by one task

size_t slice_chunks(const Network *network, size_t length) {
    return divide_up(network_experts_used(network) ? EXPERT_SLICE_TOKENS : SLICE_TOKENS, length);
}

size_t batch_chunks(const Network *network, size_t length) {
    return round_up(divide_up(BATCH_TOKENS, length), slice_chunks(network, length));
}

size_t batch_floats_per_chunk(const Network *network) {
    return network->length * network->width + network->shared_state_floats;
}

bool batch_start(Arena *arena, Network *network, gk_graph *graph, size_t chunks, Progress *progress, Batch *batch,
                 Error *error) {
    TRY(graph);
    *batch = (Batch){.pass = {.graph = graph, .states = {.sequences = chunks}}, .progress = progress};
    TRY(batch->residuals = arena_allocate(arena, chunks, batch_floats_per_chunk(network) * sizeof(float), error));
    batch_switch_network(batch, network);
    return true;
}

void batch_switch_network(Batch *batch, Network *network) {
    assert(!batch->pass.states.go_on);
    batch->pass.network = network;
    batch->room = batch->pass.states.sequences * network->length * network->width;
    batch->pass.states.values = batch->residuals + batch->room;
}

bool batch_start_sequences(Arena *arena, Network *network, gk_graph *graph, size_t sequences, size_t most_tokens,
                           Progress *progress, Batch *batch, Error *error) {
    TRY(graph);
    *batch = (Batch){.pass = {.network = network, .graph = graph},
                     .room = sequences * most_tokens * network->width,
                     .progress = progress};
    TRY(layer_states_start(arena, network, sequences, true, &batch->pass.states, error));
    TRY(batch->residuals = ARENA_NEW(arena, float, batch->room, error));
    return true;
}

void batch_restart_sequences(Batch *batch) {
    Pass *pass = &batch->pass;
    pass->first_position = 0;
    pass->chunks = (Chunks){0};
    memset(pass->states.values, 0, pass->states.sequences * pass->network->state_floats * sizeof(float));
}

Pass batch_slice(const Batch *batch, size_t first, size_t most) {
    Pass pass = batch->pass;
    pass.chunks = chunks_slice(pass.chunks, first, most);
    pass.first_sequence = first;
    gk_graph_clear(pass.graph);
    return pass;
}

// The place of the first value that is not finite, or the count.
static size_t find_non_finite(const gk_graph *graph, const gk_tensor *node) {
    return quant_find_non_finite(graph_execution(graph)->isa, TYPE_F32, gk_data(node), node_count(node));
}

static bool fail_non_finite(const Pass *pass, const char *side, size_t tensor, Error *error) {
    FAIL(error, "%s: in chunk %zu an activation is not finite %s tensor %s; the model is damaged", pass->network->path,
         pass->chunks.skipped + 1, side, network_tensor(pass->network, tensor)->name);
}

// Runs one chunk again, looking before and after each product.
static bool blame_non_finite(const Batch *batch, size_t step, size_t chunk, Error *error) {
    Pass pass = batch_slice(batch, chunk, 1);
    pass_step(&pass, step, pass_input(&pass, batch_residuals(batch, chunk)));

    size_t tensor = pass.network->embedding;
    for (const Use *use = pass.uses; use < pass.uses + pass.use_count; use++) {
        tensor = use->tensor;
        gk_tensor *sides[] = {use->input, use->output};
        TRY(graph_compute(pass.graph, sides, COUNT_OF(sides), error));
        if (find_non_finite(pass.graph, use->input) < node_count(use->input))
            return fail_non_finite(&pass, "before", tensor, error);
        if (find_non_finite(pass.graph, use->output) < node_count(use->output))
            break;
    }
    return fail_non_finite(&pass, "after", tensor, error);
}

bool batch_check_finite(const Batch *batch, size_t step, size_t first, const gk_tensor *result, Error *error) {
    const size_t bad = find_non_finite(batch->pass.graph, result);
    if (bad == node_count(result))
        return true;
    return blame_non_finite(batch, step, first + bad / node_columns(result) / node_size(result, 1), error);
}

// A step's result, which has the last tokens of each chunk from `first`.
typedef struct {
    const Batch *batch;
    size_t first;
    const gk_tensor *result;
} Finished;

static bool store_rows(void *context, uint64_t task, Worker *worker) {
    const Finished *finished = context;
    const size_t width = node_columns(finished->result), tokens = node_size(finished->result, 1);
    const size_t end = min_u64((task + 1) * STORED_ROWS, node_rows(finished->result));
    const float *values = gk_data(finished->result);
    for (size_t row = task * STORED_ROWS; row < end; row++) {
        float *chunk_end = batch_residuals(finished->batch, finished->first + row / tokens + 1);
        memcpy(chunk_end - (tokens - row % tokens) * width, values + row * width, width * sizeof(float));
    }
    return true;
}

static bool store_residuals(const Batch *batch, size_t first, const gk_tensor *result, Error *error) {
    Finished finished = {.batch = batch, .first = first, .result = result};
    return run_tasks(divide_up(node_rows(result), STORED_ROWS), store_rows, &finished,
                     graph_execution(batch->pass.graph), error);
}

static bool run_slice(const Batch *batch, size_t step, size_t first, size_t count, const Watcher *watcher,
                      Error *error) {
    Pass pass = batch_slice(batch, first, count);
    const bool is_head = step == network_steps(pass.network);
    const bool pays_to_pack = pass.states.go_on || chunks_tokens(batch->pass.chunks) > FEW_ROWS;
    pass.packs = !is_head && !pass.adjust && pays_to_pack;
    pass.skips_logits = is_head;
    gk_tensor *result = pass_step(&pass, step, pass_input(&pass, batch_residuals(batch, first)));
    TRY(graph_check(pass.graph, error));
    if (is_head)
        result = pass.uses[0].input;

    Outputs outputs = {0};
    outputs_add(pass.graph, &outputs, result);
    pass_add_stores(&pass, &outputs);
    if (watcher && watcher->before)
        TRY(watcher->before(watcher->context, &pass, &outputs, error));
    TRY(graph_compute(pass.graph, outputs.items, outputs.count, error));
    TRY(batch_check_finite(batch, step, first, result, error));
    if (watcher && watcher->after)
        watcher->after(watcher->context, &pass);

    if (!is_head)
        TRY(store_residuals(batch, first, result, error));
    return progress_add(batch->progress, is_head ? 0 : batch->pass.chunks.length * pass.chunks.count, error);
}

bool batch_step(const Batch *batch, size_t step, const Watcher *watcher, Error *error) {
    const Chunks chunks = batch->pass.chunks;
    assert(chunks_tokens(chunks) * batch->pass.network->width <= batch->room);
    const size_t together = slice_chunks(batch->pass.network, chunks.length);
    for (size_t first = 0; first < chunks.count; first += together)
        TRY(run_slice(batch, step, first, together, watcher, error));
    return true;
}

bool batch_run(Batch *batch, Chunks chunks, const Watcher *watcher, Error *error) {
    Pass *pass = &batch->pass;
    if (pass->states.go_on)
        pass->first_position += pass->chunks.length;
    pass->chunks = chunks;

    for (size_t step = 0; step < network_steps(pass->network); step++) {
        network_recycle(pass->network);
        TRY(batch_step(batch, step, watcher, error));
    }
    if (pass->states.go_on)
        network_recycle(pass->network);
    else
        network_release(pass->network);
    return true;
}

const float *batch_logits(const Batch *batch, Error *error) {
    Pass pass = batch_slice(batch, 0, batch->pass.chunks.count);
    pass.packs = true;
    gk_tensor *logits = pass_step(&pass, network_steps(pass.network), pass_input(&pass, batch->residuals));
    TRY(graph_compute(pass.graph, &logits, 1, error));
    return gk_data(logits);
}

// Runs a network over a batch of sequences, a step at a time: either whole chunks, or a few tokens of each in lockstep.
#pragma once

#include "execution/progress.h"
#include "network/steps.h"

// Sees each slice of each step. Both functions are optional.
typedef struct {
    bool (*before)(void *context, Pass *pass, Outputs *outputs, Error *error); // may ask for more outputs
    void (*after)(void *context, const Pass *pass);
    void *context;
} Watcher;

typedef struct {
    Pass pass;          // what each slice's pass starts from; its chunks are the batch
    float *residuals;   // [width, tokens, sequences]
    size_t room;        // the floats of `residuals`; with whole chunks, the shared KV caches follow them
    Progress *progress; // gains one for each token and step
} Batch;

// How many chunks make a batch, whose residuals take a bounded amount of memory, and a slice, which one graph takes.
size_t batch_chunks(const Network *network, size_t length);
size_t slice_chunks(const Network *network, size_t length);
// What a batch holds for each whole chunk: its residuals and its shared KV caches.
size_t batch_floats_per_chunk(const Network *network);

// Makes room for whole chunks of the network's length.
bool batch_start(Arena *arena, Network *network, gk_graph *graph, size_t chunks, Progress *progress, Batch *batch,
                 Error *error);
// Gives that room to a network which needs no more for each chunk.
void batch_switch_network(Batch *batch, Network *network);
// Makes room for sequences that each batch_run() makes longer, by up to `most_tokens`.
bool batch_start_sequences(Arena *arena, Network *network, gk_graph *graph, size_t sequences, size_t most_tokens,
                           Progress *progress, Batch *batch, Error *error);
// Forgets those sequences, so that others can start.
void batch_restart_sequences(Batch *batch);

// Clears the graph, and starts a pass over some of the batch's chunks.
Pass batch_slice(const Batch *batch, size_t first, size_t most);
static inline float *batch_residuals(const Batch *batch, size_t chunk) {
    return batch->residuals + chunk * batch->pass.chunks.length * batch->pass.network->width;
}

// Replaces the residuals with the step's results. The head changes nothing, and only shows a watcher its input.
// Fails with the chunk and the tensor where a value that is not finite first appears.
bool batch_step(const Batch *batch, size_t step, const Watcher *watcher, Error *error);
// The same check alone, of what the step has computed for the chunks from `first`.
bool batch_check_finite(const Batch *batch, size_t step, size_t first, const gk_tensor *result, Error *error);
// All the steps but the head. For sequences that go on, `chunks` holds the next tokens of each.
bool batch_run(Batch *batch, Chunks chunks, const Watcher *watcher, Error *error);
// Runs the head on all the residuals of a small batch. The result lasts until the graph is cleared.
const float *batch_logits(const Batch *batch, Error *error);

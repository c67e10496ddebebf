// Passes a gradient back through a network, a step at a time. Each step's inputs wait in a file, and the step is
// computed again when its turn comes, so memory holds one step.
#pragma once

#include "base/work_file.h"
#include "network/batch.h"

// One slice of one step, as the learner sees it.
typedef struct {
    Pass pass;
    size_t step;
    size_t first_token, tokens; // within the batch
    gk_tensor *state, *result;
    gk_tensor *upstream; // the gradient of the result; in the head, the learner sets it, and may replace the result
    Outputs outputs;
} Slice;

enum { MAX_GRADIENTS = 4 * MAX_USES };

// Builds the gradients of `nodes`, and that of the state. Call it once for each slice, before adding outputs.
bool slice_gradients(Slice *slice, gk_tensor *const *nodes, size_t count, gk_tensor **gradients, Error *error);

typedef struct {
    bool (*build)(void *context, Slice *slice, Error *error);
    bool (*collect)(void *context, const Slice *slice, Error *error); // optional, after computing
    bool (*end_step)(void *context, Error *error);
    void *context;
    gk_tensor *(*see_weights)(void *context, size_t tensor, gk_tensor *weights); // optional: as Pass.adjust
} Learner;

typedef struct {
    Batch batch;
    float *gradients;
    const WorkFile *inputs;
    uint64_t step_bytes;
} Backward;

// In steps forward.
enum { BACKWARD_WORK = 4 };

uint64_t backward_scratch_bytes(const Network *network, size_t tokens);
// `path` places the file.
bool backward_start(Arena *arena, Network *network, gk_graph *graph, Chunks largest, const char *path,
                    Progress *progress, Backward *backward, Error *error);
bool backward_run(Backward *backward, Chunks chunks, const Learner *learner, Error *error);

// A model as a decoder that can be run.
//
// It runs in steps: the embedding, then each layer's mixer and feed-forward part, then the head. A step turns each
// token's residual into the next, so only one step's weights need be in memory.
#pragma once

#include "architecture/spec.h"
#include "engine/packed.h"
#include "execution/execution.h"
#include "model/model.h"

#include <ggufkit/engine.h>

typedef struct {
    bool read, multiplied;
    bool ends_branch; // its outputs go to the residual stream
    bool is_up;       // its Use has `hidden`
    bool is_hidden;   // its outputs go through an activation function, or are gated by one
    bool kept;        // in memory between steps
} TensorUse;

// The embedding and the head have none of the flags, and a parallel block has both branches.
typedef struct {
    size_t layer;
    bool mixes, feeds_forward, ends_layer;
    bool writes_shared_kv, reads_shared_kv; // in the state of layer `kv_source`
    size_t kv_source;
} NetworkStep;

// What a mixer remembers of a sequence: a KV cache, or a recurrence's matrices and its convolution's last inputs.
enum { STATE_KEYS = 0, STATE_VALUES = 1, STATE_RECURRENCE = 0, STATE_CONVOLUTION = 1, STATE_PARTS = 2 };

typedef struct {
    gk_shape shape; // for one sequence
    bool is_kv_cache;
    TensorType type;
    size_t floats; // of memory; 0 if the layer has no such part
    size_t start;  // the floats of the parts before it
} StatePart;

typedef struct {
    StatePart parts[STATE_PARTS];
    bool shared; // later layers attend to it
} StateLayout;

typedef struct {
    PackedMatrix matrix;
    size_t room;   // the floats that its strips can hold
    bool is_spare; // only its memory is still of use
} PackedWeights;

typedef struct {
    Model model; // its tensors may be replaced by others of the same shape
    const char *path;
    NameIndex names;
    ModelSpec spec;
    size_t width, vocabulary;
    size_t length;            // that its sequences are planned to reach
    size_t embedding, output; // tensors; the same one if they are tied

    NetworkStep *steps; // the head follows the others
    size_t step_count;  // without the head

    StateLayout *states;                      // by layer
    size_t state_floats, shared_state_floats; // of one sequence; the shared states come first

    TensorUse *tensor_uses;
    void **loaded;         // by tensor
    PackedWeights *packed; // by tensor
    uint64_t room_to_keep; // bytes of weights that may still stay in memory between steps
} Network;

// Without the head.
static inline size_t network_steps(const Network *network) { return network->step_count; }
static inline const ModelTensor *network_tensor(const Network *network, size_t index) {
    return &network->model.tensors.items[index];
}
static inline size_t network_index_of(const Network *network, const ModelTensor *tensor) {
    return (size_t)(tensor - network->model.tensors.items);
}
// The most experts that any layer gives a token; 0 in a dense model.
size_t network_experts_used(const Network *network);
// The least share of the tokens that the average expert of any layer gets; 1 in a dense model.
double network_expert_share(const Network *network);

// Reads a tensor's weights, unless they are in memory.
const void *network_load(Network *network, size_t tensor, const Execution *execution, Error *error);
// The same for a matrix that is only multiplied, which is never in memory as it is stored.
const PackedMatrix *network_pack(Network *network, size_t tensor, Precision precision, const Execution *execution,
                                 Error *error);
// Frees the weights that are in memory.
void network_release(Network *network);
// The same between steps, for those that there is no room to keep. The next step's packed matrices take over their
// memory, which spares page faults.
void network_recycle(Network *network);
// Takes the place of a tensor's data, from the next time that it is read.
void network_replace(Network *network, size_t tensor, const Tensor *data);

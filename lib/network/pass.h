// One step of a network for some tokens of some sequences, while it is built as a graph of the engine.
#pragma once

#include "engine/ops.h"
#include "network/layer_states.h"
#include "tokenizer/chunks.h"

enum { MAX_USES = 24 };

// One product with a weight matrix. Where each expert or head has its own, the input's rows are sorted by those.
typedef struct {
    size_t tensor;
    gk_tensor *input, *output;
    gk_tensor *order;     // of sorted rows: the row of the output that each gives
    gk_tensor *ends;      // of sorted rows: the row after each expert's last
    gk_tensor *hidden;    // of a dense up projection: the activation, each of whose values has one of its outputs
    bool writes_residual; // its output is added to the residual as it is
} Use;

typedef struct {
    Network *network;
    gk_graph *graph;
    Chunks chunks;         // the new tokens of each sequence
    size_t first_position; // of those tokens
    LayerStates states;
    size_t first_sequence; // in `states`

    // Optional: stands in for a weight tensor's node.
    gk_tensor *(*adjust)(void *context, size_t tensor, gk_tensor *weights);
    void *context;
    bool packs;         // its matrices, to multiply them faster; it then has no `adjust`
    bool goes_backward; // so packed products need gradients
    bool in_bytes;      // packed products round to rotated bytes, whatever the graph's precision
    bool skips_logits;  // they will not be computed, so the head does not read the output layer
    bool outline;       // needs no weights or states, and marks the tensors that the step uses

    size_t first_wanted; // position: the last layer may leave out the results for earlier tokens

    // What building the step leaves.
    size_t layer;
    const LayerSpec *spec; // NULL in the embedding and the head
    gk_tensor *embedded;   // in step 0: the embedding's rows
    Use uses[MAX_USES];
    size_t use_count;
    gk_tensor *shared_kv[STATE_PARTS]; // that the step gives later layers, or takes from an earlier one
    gk_tensor *stores[STATE_PARTS];    // changes of the layer's state that the result does not depend on

    // The last rows that were sorted, so that the products that read them have the same input.
    gk_tensor *unsorted, *sorted;
} Pass;

// [width, tokens, sequences]. The values stay the caller's.
gk_tensor *pass_input(const Pass *pass, const float *residuals);
// One part of a layer's state, with the pass's sequences as its last axis.
gk_tensor *pass_state(const Pass *pass, size_t layer, size_t part);
// Adds what must be computed beside the result, to bring the layer's state up to date.
void pass_add_stores(const Pass *pass, Outputs *outputs);
// In the last layer, makes the pass forget the tokens before `first_wanted`. Returns what is left of `x`.
gk_tensor *pass_drop_unwanted(Pass *pass, gk_tensor *x, int token_axis);
// Records a failure about the model, and returns NULL.
gk_tensor *pass_refuse(const Pass *pass, const char *format, ...) PRINTF_LIKE(2);

// Between [heads * size, tokens, sequences] and [size, heads, tokens, sequences].
gk_tensor *pass_split_heads(const Pass *pass, gk_tensor *x, size_t heads);
gk_tensor *pass_join_heads(const Pass *pass, gk_tensor *x);

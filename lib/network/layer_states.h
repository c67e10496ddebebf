// The states of a network's layers, for some sequences.
#pragma once

#include "network/network.h"

// Whole chunks need only the KV caches that later layers share. Sequences that go on need every layer's state.
typedef struct {
    float *values; // part by part, and within a part sequence by sequence
    size_t sequences;
    bool go_on;
} LayerStates;

// Gives each part of each layer's state its shape and its place. KV caches are F32 or BF16.
bool network_lay_out_states(Arena *arena, Network *network, TensorType cache_type, Error *error);
// The states start at zero. Only a causal model's sequences can go on.
bool layer_states_start(Arena *arena, const Network *network, size_t sequences, bool go_on, LayerStates *states,
                        Error *error);

// In floats, where the states of this many sequences lie.
static inline size_t state_offset(const StatePart *part, size_t sequences, size_t sequence) {
    return part->start * sequences + part->floats * sequence;
}
static inline float *state_values(const LayerStates *states, const StatePart *part, size_t sequence) {
    return states->values + state_offset(part, states->sequences, sequence);
}

// Lays out what each kind of mixer remembers of a sequence.
#include "network/layer_states.h"

#include "base/numbers.h"
#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Far more than any memory, and small enough that sums of bytes cannot overflow.
#define MAX_STATE_FLOATS ((uint64_t)1 << 48)

static bool expands_latent_keys(const Network *network, size_t layer) {
    char name[64];
    snprintf(name, sizeof name, "blk.%zu.attn_kv_b.weight", layer);
    return name_index_find(&network->names, name) != NULL;
}

// Returns how many parts there are.
static size_t find_shapes(const Network *network, size_t layer, gk_shape *shapes) {
    const LayerSpec *spec = &network->spec.layers[layer];
    const AttentionSpec *attention = &spec->attention;
    const RecurrenceSpec *recurrence = &spec->recurrence;
    if (spec->mixer == MIXER_NONE || (spec->mixer == MIXER_ATTENTION && attention->kv_source != layer))
        return 0;

    if (spec->mixer == MIXER_DELTA_RULE) {
        const size_t size = recurrence->state_size, channels = (2 * recurrence->key_heads + recurrence->heads) * size;
        shapes[STATE_RECURRENCE] = GK_SHAPE(size, size, recurrence->heads);
        if (recurrence->conv_kernel <= 1)
            return 1;
        shapes[STATE_CONVOLUTION] = GK_SHAPE(channels, 1, recurrence->conv_kernel - 1);
        return 2;
    }

    const bool latent = spec->mixer == MIXER_LATENT_ATTENTION;
    if (latent && !expands_latent_keys(network, layer)) { // the values are the start of the keys
        shapes[STATE_KEYS] = GK_SHAPE(attention->kv_rank + spec->rope.dimensions, 1, network->length);
        return 1;
    }
    const size_t heads = latent ? attention->heads : attention->kv_heads;
    shapes[STATE_KEYS] = GK_SHAPE(attention->key_length, heads, network->length);
    shapes[STATE_VALUES] = GK_SHAPE(attention->value_length, heads, network->length);
    return 2;
}

static bool place_layer(Network *network, size_t layer, TensorType cache_type, Error *error) {
    gk_shape shapes[STATE_PARTS];
    const size_t count = find_shapes(network, layer, shapes);
    for (size_t i = 0; i < count; i++) {
        uint64_t floats = 1;
        for (int axis = 0; axis < GK_AXES; axis++)
            if (!checked_multiply(floats, max_u64(shapes[i].size[axis], 1), &floats) ||
                floats > MAX_STATE_FLOATS - network->state_floats)
                FAIL(error, "layer %zu's state is too large", layer);

        StatePart *part = &network->states[layer].parts[i];
        *part = (StatePart){.shape = shapes[i], .type = TYPE_F32, .start = network->state_floats};
        part->is_kv_cache = network->spec.layers[layer].mixer != MIXER_DELTA_RULE;
        if (part->is_kv_cache && type_bytes(cache_type, floats) % sizeof(float) == 0)
            part->type = cache_type;
        part->floats = type_bytes(part->type, floats) / sizeof(float);
        network->state_floats += part->floats;
    }
    return true;
}

static bool mark_shared(Network *network, Error *error) {
    const LayerSpec *layers = network->spec.layers;
    for (size_t layer = 0; layer < network->spec.main_layer_count; layer++) {
        const MixerType mixer = layers[layer].mixer;
        const size_t source = layers[layer].attention.kv_source;
        if ((mixer != MIXER_ATTENTION && mixer != MIXER_LATENT_ATTENTION) || source == layer)
            continue;
        if (mixer != MIXER_ATTENTION || source > layer || layers[source].mixer != MIXER_ATTENTION ||
            layers[source].attention.kv_source != source)
            FAIL(error, "layer %zu cannot share the keys of layer %zu", layer, source);
        network->states[source].shared = true;
    }
    return true;
}

bool network_lay_out_states(Arena *arena, Network *network, TensorType cache_type, Error *error) {
    const size_t layers = network->spec.main_layer_count;
    network->state_floats = 0;
    TRY(network->states = ARENA_NEW(arena, StateLayout, layers, error));
    TRY(mark_shared(network, error));

    for (size_t layer = 0; layer < layers; layer++)
        if (network->states[layer].shared)
            TRY(place_layer(network, layer, cache_type, error));
    network->shared_state_floats = network->state_floats;

    for (size_t layer = 0; layer < layers; layer++)
        if (!network->states[layer].shared)
            TRY(place_layer(network, layer, cache_type, error));
    return true;
}

bool layer_states_start(Arena *arena, const Network *network, size_t sequences, bool go_on, LayerStates *states,
                        Error *error) {
    if (go_on && !network->spec.causal)
        FAIL(error, "%s: attention.causal is false, so it can run only on whole chunks", network->path);

    const size_t floats = go_on ? network->state_floats : network->shared_state_floats;
    *states = (LayerStates){.sequences = sequences, .go_on = go_on};
    uint64_t bytes = 0;
    if (checked_multiply(floats, sequences * sizeof(float), &bytes))
        states->values = system_allocate(bytes);
    if (!states->values)
        FAIL(error, "%s: out of memory for the states of %zu sequences", network->path, sequences);
    memset(states->values, 0, bytes);
    return arena_defer(arena, free, states->values, error);
}

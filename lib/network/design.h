// What sets an architecture's forward pass apart, beyond what its tensors and metadata show.
#pragma once

#include <ggufkit/engine.h>

typedef enum { TURN_NOTHING, TURN_NEIGHBOURS, TURN_HALVES } RopeLayout;

typedef struct {
    const char *name; // general.architecture
    RopeLayout rope;
    gk_function activation;
    bool layer_norm;          // rather than RMS norm
    bool scales_embedding;    // by the root of the width
    size_t sliding_period;    // if set, all but every Nth layer have a sliding window, unless the model says otherwise
    float sliding_base;       // if set, sliding layers have their own rope base, by default this, and no scaling
    size_t wide_scale_layers; // with this many layers, attention is scaled by width / heads
    float attention_scale;    // if set, takes the place of 1 / root(head size)
    bool gates_attention;     // each query head is followed by a gate for its result
    bool norms_values;        // and a layer without values of its own takes its keys as they are projected
    bool post_norm_feeds;     // post_attention_norm is the norm before the feed-forward part
    bool clamps_gates;        // gpt-oss's activation
    bool keeps_expert_scores; // the chosen experts' shares are not made to add up to 1, unless the model says so
    float attention_cap, logit_cap; // unless the model says otherwise
} Design;

const Design *design_list(size_t *count);
const Design *design_named(const char *name);

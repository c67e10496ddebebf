// The architectures that can be run.
#include "network/design.h"

#include "base/numbers.h"
#include "base/text.h"

static const Design designs[] = {
    {"llama", TURN_NEIGHBOURS, GK_SILU},
    {"qwen2", TURN_HALVES, GK_SILU},
    {"qwen3", TURN_HALVES, GK_SILU},
    {"qwen3moe", TURN_HALVES, GK_SILU},
    {"qwen3vl", TURN_HALVES, GK_SILU},
    {"qwen3vlmoe", TURN_HALVES, GK_SILU},
    {"qwen35", TURN_HALVES, GK_SILU, .gates_attention = true, .post_norm_feeds = true},
    {"qwen35moe", TURN_HALVES, GK_SILU, .gates_attention = true, .post_norm_feeds = true},
    {"mistral3", TURN_NEIGHBOURS, GK_SILU},
    {"gpt-oss", TURN_HALVES, GK_SILU, .sliding_period = 2, .post_norm_feeds = true, .clamps_gates = true},
    {"deepseek2", TURN_NEIGHBOURS, GK_SILU, .keeps_expert_scores = true},
    {"phi3", TURN_HALVES, GK_SILU},
    {"gemma2", TURN_HALVES, GK_GELU, .scales_embedding = true, .sliding_period = 2, .wide_scale_layers = 46,
     .attention_cap = 50, .logit_cap = 30},
    {"gemma3", TURN_HALVES, GK_GELU, .scales_embedding = true, .sliding_period = 6, .sliding_base = 1e4F,
     .wide_scale_layers = 62},
    {"gemma4", TURN_HALVES, GK_GELU, .scales_embedding = true, .sliding_period = 6, .sliding_base = 1e4F,
     .attention_scale = 1, .norms_values = true},
    {"gpt2", TURN_NOTHING, GK_GELU, .layer_norm = true},
};

const Design *design_list(size_t *count) {
    *count = COUNT_OF(designs);
    return designs;
}

const Design *design_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(designs); i++)
        if (text_equals(designs[i].name, name))
            return &designs[i];
    return NULL;
}

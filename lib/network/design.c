// The architectures that can be run.
#include "network/design.h"

#include "base/numbers.h"
#include "base/text.h"

static const Design designs[] = {
    {"llama", TURN_NEIGHBOURS, GK_SILU},
    {"qwen2", TURN_HALVES, GK_SILU},
    {"qwen3", TURN_HALVES, GK_SILU},
    {"qwen3moe", TURN_HALVES, GK_SILU},
    {"phi3", TURN_HALVES, GK_SILU},
    {"gemma2", TURN_HALVES, GK_GELU, .scales_embedding = true, .sliding_period = 2, .wide_scale_layers = 46,
     .attention_cap = 50, .logit_cap = 30},
    {"gemma3", TURN_HALVES, GK_GELU, .scales_embedding = true, .sliding_period = 6, .sliding_base = 1e4F,
     .wide_scale_layers = 62},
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

// A layer's attention.
#include "network/pass.h"

#include <math.h>

static gk_tensor *as_heads(const Pass *pass, gk_tensor *x, size_t heads) {
    TRY(x);
    if (!heads || node_columns(x) % heads)
        return pass_refuse(pass, "layer %zu's attention does not divide into %zu heads", pass->layer, heads);
    return gk_reshape(x, GK_SHAPE(node_columns(x) / heads, heads, pass->chunks.length, pass->chunks.count));
}

// 0 for full attention.
static size_t window_of(const Pass *pass) {
    const size_t usual = pass->network->design->sliding_period;
    const size_t period = pass_count(pass, "attention.sliding_window_pattern", usual);
    return usual && (!period || (pass->layer + 1) % period) ? pass_count(pass, "attention.sliding_window", 0) : 0;
}

gk_tensor *pass_attention(Pass *pass, gk_tensor *x) {
    const Network *network = pass->network;
    const Design *design = network->design;
    const size_t heads = pass_count(pass, "attention.head_count", 0),
                 key_heads = pass_count(pass, "attention.head_count_kv", heads);
    gk_tensor *queries = NULL, *keys = NULL, *values = NULL; // [head size, heads, tokens, chunks]
    if (pass_has(pass, "attn_qkv")) {
        gk_tensor *all = as_heads(pass, pass_linear(pass, "attn_qkv", x), heads + 2 * key_heads);
        queries = gk_slice(all, 1, 0, heads);
        keys = gk_slice(all, 1, heads, key_heads);
        values = gk_slice(all, 1, heads + key_heads, key_heads);
    } else {
        queries = as_heads(pass, pass_linear(pass, "attn_q", x), heads);
        keys = as_heads(pass, pass_linear(pass, "attn_k", x), key_heads);
        values = as_heads(pass, pass_linear(pass, "attn_v", x), key_heads);
    }
    gk_attention_settings settings = {.cap = network_real(network, "attn_logit_softcapping", design->attention_cap),
                                      .causal = true,
                                      .window = window_of(pass)};
    if (network->layers == design->wide_scale_layers)
        settings.scale = sqrtf((float)heads / (float)network->width);
    queries = pass_rope(pass, pass_optional_norm(pass, "attn_q_norm", queries), settings.window);
    keys = pass_rope(pass, pass_optional_norm(pass, "attn_k_norm", keys), settings.window);
    gk_tensor *mixed = gk_attention(queries, keys, values, &settings);
    TRY(mixed);
    return pass_linear(pass, "attn_output", gk_reshape(mixed, shape_with(x->shape, 0, node_columns(mixed) * heads)));
}

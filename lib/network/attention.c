// Multi-head attention, in which a group of query heads may share a key and value head.
#include "network/kv_cache.h"
#include "network/mixers.h"
#include "network/modules.h"
#include "network/positions.h"

typedef struct {
    gk_tensor *queries;       // [key length, heads, tokens, sequences]; twice as long with gates
    gk_tensor *keys, *values; // [key or value length, KV heads, tokens, sequences]
} Projections;

static Projections project_fused(Pass *pass, gk_tensor *x) {
    const AttentionSpec *spec = &pass->spec->attention;
    const size_t of_queries = spec->gated ? 2 * spec->heads : spec->heads;
    gk_tensor *all = pass_split_heads(pass, pass_linear(pass, "attn_qkv", x), of_queries + 2 * spec->kv_heads);

    Projections projected;
    projected.queries = pass_split_heads(pass, pass_join_heads(pass, gk_slice(all, 1, 0, of_queries)), spec->heads);
    projected.keys = gk_slice(all, 1, of_queries, spec->kv_heads);
    projected.values = gk_slice(all, 1, of_queries + spec->kv_heads, spec->kv_heads);
    return projected;
}

static Projections project(Pass *pass, gk_tensor *x) {
    const AttentionSpec *spec = &pass->spec->attention;
    if (pass_has(pass, "attn_qkv"))
        return project_fused(pass, x);

    Projections projected = {.queries = pass_split_heads(pass, pass_linear(pass, "attn_q", x), spec->heads)};
    if (spec->kv_source != pass->layer)
        return projected;

    projected.keys = pass_split_heads(pass, pass_linear(pass, "attn_k", x), spec->kv_heads);
    if (spec->norms_values && !pass_has(pass, "attn_v"))
        projected.values = projected.keys;
    else
        projected.values = pass_split_heads(pass, pass_linear(pass, "attn_v", x), spec->kv_heads);
    return projected;
}

// A QK norm works on each head, with one row of weights for all or a row for each, unless its row spans all the heads.
static gk_tensor *qk_norm(Pass *pass, const char *name, gk_tensor *x) {
    const ModelTensor *weight = pass_find(pass, name, ".weight");
    if (!x || !weight)
        return x;
    if (tensor_columns(weight->data) == node_columns(x))
        return pass_norm(pass, name, x);
    return pass_split_heads(pass, pass_norm(pass, name, pass_join_heads(pass, x)), node_size(x, 1));
}

gk_tensor *mix_by_attention(Pass *pass, gk_tensor *x) {
    const AttentionSpec *spec = &pass->spec->attention;
    const Projections projected = project(pass, x);
    TRY(projected.queries);

    gk_tensor *queries = projected.queries, *gates = NULL; // [key length, heads, tokens, sequences]
    if (spec->gated) {
        const size_t size = node_columns(queries) / 2;
        gates = gk_slice(queries, 0, size, size);
        queries = gk_slice(queries, 0, 0, size);
    }
    queries = pass_temperature(pass, pass_rope(pass, qk_norm(pass, "attn_q_norm", queries)));

    gk_tensor *keys = projected.keys, *values = projected.values; // [length, KV heads, tokens so far, sequences]
    if (spec->kv_source == pass->layer) {
        if (spec->norms_values)
            values = gk_rms_norm(values, NULL, pass->network->spec.epsilon);
        keys = kv_cache_extend(pass, STATE_KEYS, pass_rope(pass, qk_norm(pass, "attn_k_norm", keys)));
        values = kv_cache_extend(pass, STATE_VALUES, values);
    } else {
        keys = kv_cache_shared(pass, STATE_KEYS);
        values = kv_cache_shared(pass, STATE_VALUES);
    }

    queries = pass_drop_unwanted(pass, queries, 2);
    gk_tensor *mixed = kv_cache_attend(pass, queries, keys, values, spec->scale); // [value length, heads, tokens, ...]
    if (spec->gated)
        mixed = gk_gate(pass_drop_unwanted(pass, gates, 2), GK_SIGMOID, mixed);
    return pass_linear_to_residual(pass, "attn_output", pass_join_heads(pass, mixed));
}

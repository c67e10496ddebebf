// Multi-head latent attention (MLA), in which all heads share one small key for each token, which is also their value.
#include "network/kv_cache.h"
#include "network/mixers.h"
#include "network/modules.h"
#include "network/positions.h"

// The last two axes of each are [tokens, sequences].
typedef struct {
    gk_tensor *plain_queries;   // [key length - rope dimensions, heads]
    gk_tensor *rotated_queries; // [rope dimensions, heads]
    gk_tensor *latent;          // [KV rank, 1]
    gk_tensor *rotated_keys;    // [rope dimensions, 1]
    float scale;
} Parts;

// Each head has a matrix of its own, as an expert has: [k, heads] gives [n, heads].
static gk_tensor *multiply_by_head(Pass *pass, const char *name, gk_tensor *x) {
    TRY(x);
    const size_t heads = node_size(x, 1), tokens = chunks_tokens(pass->chunks);
    int32_t *ids = graph_allocate(pass->graph, heads * tokens, sizeof *ids);
    TRY(ids);
    for (size_t token = 0; token < tokens; token++)
        for (size_t head = 0; head < heads; head++)
            ids[token * heads + head] = (int32_t)head;

    gk_tensor *rows = gk_reshape(x, GK_SHAPE(node_columns(x), heads, tokens));
    gk_tensor *result =
        pass_multiply_experts(pass, name, rows, gk_input(pass->graph, GK_I32, GK_SHAPE(heads, tokens), ids));
    TRY(result);
    return gk_reshape(result, shape_with(gk_shape_of(x), 0, node_columns(result)));
}

// The matrices that would expand the latent vector are absorbed into the queries and the result.
static gk_tensor *attend_absorbed(Pass *pass, Parts parts) {
    // [KV rank + rope dimensions, heads or 1]
    gk_tensor *queries = gk_concat(multiply_by_head(pass, "attn_k_b", parts.plain_queries), parts.rotated_queries, 0);
    gk_tensor *keys = kv_cache_extend(pass, STATE_KEYS, gk_concat(parts.latent, parts.rotated_keys, 0));
    gk_tensor *values = pass->states.go_on ? gk_slice(keys, 0, 0, node_columns(parts.latent)) : parts.latent;

    gk_tensor *mixed = kv_cache_attend(pass, pass_temperature(pass, queries), keys, values, parts.scale);
    return multiply_by_head(pass, "attn_v_b", mixed);
}

// Older files have one matrix, which expands it to each head's key and value.
static gk_tensor *attend_expanded(Pass *pass, Parts parts) {
    const size_t heads = node_size(parts.rotated_queries, 1), plain = node_columns(parts.plain_queries);
    gk_tensor *expanded = pass_linear(pass, "attn_kv_b", pass_join_heads(pass, parts.latent));
    TRY(expanded = pass_split_heads(pass, expanded, heads)); // [plain + value length, heads]

    gk_tensor *rotated_keys = gk_broadcast(parts.rotated_keys, gk_shape_of(parts.rotated_queries));
    gk_tensor *keys = kv_cache_extend(pass, STATE_KEYS, gk_concat(gk_slice(expanded, 0, 0, plain), rotated_keys, 0));
    gk_tensor *values =
        kv_cache_extend(pass, STATE_VALUES, gk_slice(expanded, 0, plain, node_columns(expanded) - plain));
    gk_tensor *queries = gk_concat(parts.plain_queries, parts.rotated_queries, 0);
    return kv_cache_attend(pass, pass_temperature(pass, queries), keys, values, parts.scale);
}

static gk_tensor *project_queries(Pass *pass, gk_tensor *x) {
    if (!pass->spec->attention.query_rank)
        return pass_linear(pass, "attn_q", x);
    return pass_linear(pass, "attn_q_b", pass_norm(pass, "attn_q_a_norm", pass_linear(pass, "attn_q_a", x)));
}

gk_tensor *mix_by_latent_attention(Pass *pass, gk_tensor *x) {
    const AttentionSpec *spec = &pass->spec->attention;
    gk_tensor *queries = pass_split_heads(pass, project_queries(pass, x), spec->heads);       // [key length, heads]
    gk_tensor *compressed = pass_split_heads(pass, pass_linear(pass, "attn_kv_a_mqa", x), 1); // [KV rank + rotated, 1]
    TRY(queries);

    const size_t rotated = pass->spec->rope.dimensions, plain = node_columns(queries) - rotated;
    const float mscale = latent_yarn_mscale(pass->spec);
    Parts parts = {.scale = mscale * mscale * spec->scale};
    TRY(parts.plain_queries = gk_slice(queries, 0, 0, plain));
    TRY(parts.rotated_queries = pass_rope(pass, gk_slice(queries, 0, plain, rotated)));
    TRY(parts.latent = pass_norm(pass, "attn_kv_a_norm", gk_slice(compressed, 0, 0, spec->kv_rank)));
    TRY(parts.rotated_keys = pass_rope(pass, gk_slice(compressed, 0, spec->kv_rank, rotated)));

    // [value length, heads]
    gk_tensor *mixed = pass_has(pass, "attn_kv_b") ? attend_expanded(pass, parts) : attend_absorbed(pass, parts);
    return pass_linear_to_residual(pass, "attn_output", pass_join_heads(pass, mixed));
}

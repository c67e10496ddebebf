// DeepSeek's attention, in which all heads share one small key for each token, which is also their value.
#include "network/pass.h"

#include <math.h>

// Each head has a matrix of its own, so its rows are put together, as an expert's are.
static gk_tensor *by_head(Pass *pass, const char *name, gk_tensor *x) {
    TRY(x);
    const size_t heads = node_size(x, 1), tokens = chunks_tokens(pass->chunks);
    gk_tensor *ends = node_constant(pass->graph, TYPE_I32, GK_SHAPE(heads));
    TRY(ends);
    for (size_t i = 0; i < heads; i++)
        index_row(ends, 0)[i] = (int32_t)((i + 1) * tokens);
    gk_tensor *rows = gk_reshape(gk_permute(x, 0, 2, 3, 1), GK_SHAPE(node_columns(x), tokens * heads));
    gk_tensor *result = pass_multiply(pass, name, (Use){.input = rows, .ends = ends});
    TRY(result);
    return gk_permute(
        gk_reshape(result, GK_SHAPE(node_columns(result), pass->chunks.length, pass->chunks.count, heads)), 0, 3, 1, 2);
}

gk_tensor *pass_latent_attention(Pass *pass, gk_tensor *x) {
    const size_t heads = pass_count(pass, "attention.head_count", 0),
                 rank = pass_count(pass, "attention.kv_lora_rank", 0);
    const size_t turned = pass_count(pass, "rope.dimension_count", 0);
    gk_tensor *queries =
        pass_has(pass, "attn_q")
            ? pass_linear(pass, "attn_q", x)
            : pass_linear(pass, "attn_q_b", pass_norm(pass, "attn_q_a_norm", pass_linear(pass, "attn_q_a", x)));
    gk_tensor *compressed = pass_heads(pass, pass_linear(pass, "attn_kv_a_mqa", x), 1);
    TRY(queries = pass_heads(pass, queries, heads));
    const size_t size = node_columns(queries), unturned = size - turned;
    gk_tensor *values = pass_norm(pass, "attn_kv_a_norm", gk_slice(compressed, 0, 0, rank));
    gk_tensor *keys = gk_concat(values, pass_rope(pass, gk_slice(compressed, 0, rank, turned), false), 0);
    gk_tensor *absorbed = by_head(pass, "attn_k_b", gk_slice(queries, 0, 0, unturned));
    queries = gk_concat(absorbed, pass_rope(pass, gk_slice(queries, 0, unturned, turned), false), 0);
    const float sharpening = pass_yarn_sharpening(pass);
    gk_tensor *mixed = gk_attention(
        queries, keys, values, &(gk_attention_settings){sharpening * sharpening / sqrtf((float)size), .causal = true});
    return pass_output(pass, "attn_output", pass_join_heads(pass, by_head(pass, "attn_v_b", mixed)));
}

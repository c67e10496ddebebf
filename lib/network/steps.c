// The steps of the one decoder that every architecture varies.
#include "network/pass.h"

#include <math.h>

static gk_tensor *embed(Pass *pass) {
    const Network *network = pass->network;
    gk_tensor *x = pass->embedded = pass_lookup(pass, "/token_embd", 0, network->width);
    if (network->design->scales_embedding)
        x = gk_affine(x, sqrtf((float)network->width), 0);
    gk_tensor *positions = pass_tensor(pass, "/position_embd", ".weight", true);
    if (positions && node_rows(positions) < pass->chunks.length)
        return pass_refuse(pass, "it has only %zu positions, so chunks cannot have %zu tokens", node_rows(positions),
                           pass->chunks.length);
    return positions ? gk_add(x, gk_slice(positions, 1, 0, pass->chunks.length)) : x;
}

static gk_tensor *add_branch(Pass *pass, gk_tensor *x, gk_tensor *branch, const char *norm) {
    if (!norm || !pass_has(pass, norm))
        return gk_add(x, branch);
    for (size_t i = 0; i < pass->use_count; i++)
        pass->uses[i].writes_state = false;
    return gk_add(x, pass_norm(pass, norm, branch));
}

static gk_tensor *mix_tokens(Pass *pass, gk_tensor *x) {
    gk_tensor *(*mixer)(Pass *, gk_tensor *) = pass_has(pass, "ssm_out")         ? pass_linear_attention
                                               : pass_has(pass, "attn_kv_a_mqa") ? pass_latent_attention
                                                                                 : pass_attention;
    return add_branch(pass, x, mixer(pass, pass_norm(pass, "attn_norm", x)),
                      pass->network->design->post_norm_feeds ? NULL : "post_attention_norm");
}

// Gemma 4's layers each have a part of a second embedding, and a projection of the first.
static gk_tensor *add_own_embedding(Pass *pass, gk_tensor *x) {
    const size_t size = pass_count(pass, "embedding_length_per_layer_input", 0), first = pass->layer * size;
    if (!size)
        return x;
    gk_tensor *projection = gk_slice(pass_tensor(pass, "/per_layer_model_proj", ".weight", false), 1, first, size);
    gk_tensor *projected = gk_affine(gk_matmul(projection, embed(pass)), 1 / sqrtf((float)pass->network->width), 0);
    gk_tensor *own = gk_affine(pass_lookup(pass, "/per_layer_token_embd", first, size), sqrtf((float)size), 0);
    gk_tensor *input = gk_affine(gk_add(pass_norm(pass, "/per_layer_proj_norm", projected), own), (float)M_SQRT1_2, 0);
    return add_branch(
        pass, x,
        pass_linear(pass, "proj", gk_gate(pass_linear(pass, "inp_gate", x), pass->network->design->activation, input)),
        "post_norm");
}

static gk_tensor *feed_forward(Pass *pass, gk_tensor *x) {
    gk_tensor *normed = pass_norm(pass, pass->network->design->post_norm_feeds ? "post_attention_norm" : "ffn_norm", x);
    x = add_own_embedding(pass, add_branch(pass, x, pass_feed_forward(pass, x, normed), "post_ffw_norm"));
    gk_tensor *scale = pass_tensor(pass, "layer_output_scale", ".weight", true);
    return scale ? gk_mul(x, scale) : x;
}

static gk_tensor *head(Pass *pass, gk_tensor *x) {
    const Network *network = pass->network;
    x = pass_norm(pass, "output_norm", x);
    // Logits are small differences of large sums, which BF16 would blur.
    const bool bf16 = pass->graph->bf16;
    gk_graph_allow_bf16(pass->graph, false);
    x = pass_linear(pass, network->output == network->embedding ? "token_embd" : "output", x);
    gk_graph_allow_bf16(pass->graph, bf16);
    const float cap = network_real(network, "final_logit_softcapping", network->design->logit_cap);
    return cap > 0 ? gk_affine(gk_apply(gk_affine(x, 1 / cap, 0), GK_TANH), cap, 0) : x;
}

gk_tensor *pass_step(Pass *pass, size_t step, gk_tensor *state) {
    pass->use_count = 0;
    *pass->prefix = '\0';
    const Network *network = pass->network;
    gk_tensor *x = gk_slice(state, 0, 0, network->width);
    if (step == network_steps(network))
        return head(pass, x);
    if (step == 0)
        return network->state_width > network->width ? gk_pad(embed(pass), 0, 0, network->state_width - network->width)
                                                     : embed(pass);
    pass->layer = (step - 1) / 2;
    snprintf(pass->prefix, sizeof pass->prefix, "blk.%zu.", pass->layer);
    for (size_t i = 0, start = network->width; i < 2 && network->shared_keys[i]; start += network->shared_keys[i++])
        pass->carried[i] = gk_slice(state, 0, start, network->shared_keys[i]);
    x = step % 2 ? mix_tokens(pass, x) : feed_forward(pass, x);
    return network->shared_keys[0] ? gk_concat(x, gk_concat(pass->carried[0], pass->carried[1], 0), 0) : x;
}

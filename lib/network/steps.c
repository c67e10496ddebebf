// The steps of the one decoder that every architecture varies.
#include "network/pass.h"

#include <math.h>

static gk_tensor *embed(Pass *pass) {
    const Network *network = pass->network;
    gk_tensor *x = pass->embedded = pass_lookup(pass, "token_embd", 0, network->width);
    if (network->design->scales_embedding)
        x = gk_affine(x, sqrtf((float)network->width), 0);
    gk_tensor *positions = pass_tensor(pass, "position_embd", ".weight", true);
    if (positions && node_rows(positions) < pass->chunks.length)
        return pass_refuse(pass, "it has only %zu positions, so chunks cannot have %zu tokens", node_rows(positions),
                           pass->chunks.length);
    return positions ? gk_add(x, gk_slice(positions, 1, 0, pass->chunks.length)) : x;
}

// A step's last product makes its branch.
static gk_tensor *add_branch(Pass *pass, gk_tensor *x, gk_tensor *branch, const char *norm) {
    TRY(branch);
    Use *last = &pass->uses[pass->use_count - 1];
    last->writes_state = !last->ends && !pass_has(pass, norm);
    return gk_add(x, pass_optional_norm(pass, norm, branch));
}

static gk_tensor *mix_tokens(Pass *pass, gk_tensor *x) {
    return add_branch(pass, x, pass_attention(pass, pass_norm(pass, "attn_norm", x)), "post_attention_norm");
}

static gk_tensor *feed_forward(Pass *pass, gk_tensor *x) {
    return add_branch(pass, x, pass_feed_forward(pass, pass_norm(pass, "ffn_norm", x)), "post_ffw_norm");
}

static gk_tensor *head(Pass *pass, gk_tensor *x) {
    const Network *network = pass->network;
    x = pass_norm(pass, "output_norm", gk_slice(x, 0, 0, network->width));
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
    if (step == 0 || step == network_steps(pass->network))
        return step ? head(pass, state) : embed(pass);
    pass->layer = (step - 1) / 2;
    snprintf(pass->prefix, sizeof pass->prefix, "blk.%zu.", pass->layer);
    return step % 2 ? mix_tokens(pass, state) : feed_forward(pass, state);
}

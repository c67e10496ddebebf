// A layer's feed-forward part: dense, or a mixture of experts.
#include "network/pass.h"

// Rows of tokens, sorted by the expert that takes them.
typedef struct {
    gk_tensor *ends, *tokens;
} Routing;

static gk_tensor *project(Pass *pass, const char *part, const char *suffix, const Routing *routing, gk_tensor *x) {
    char name[32];
    snprintf(name, sizeof name, "ffn_%s%s", part, suffix);
    return routing ? pass_multiply(pass, name, (Use){.input = x, .ends = routing->ends, .tokens = routing->tokens})
                   : pass_linear(pass, name, x);
}

static gk_tensor *perceptron(Pass *pass, const char *suffix, const Routing *routing, gk_tensor *x) {
    const gk_function activation = pass->network->design->activation;
    char gate[32];
    snprintf(gate, sizeof gate, "ffn_gate%s", suffix);
    gk_tensor *up = project(pass, "up", suffix, routing, x), *hidden = NULL;
    TRY(up);
    const size_t half = node_columns(up) / 2;
    if (pass_has(pass, gate))
        hidden = gk_gate(project(pass, "gate", suffix, routing, x), activation, up);
    else if (half == pass_count(pass, "feed_forward_length", 0)) // the gate is fused in
        hidden = gk_gate(gk_slice(up, 0, 0, half), activation, gk_slice(up, 0, half, half));
    else
        hidden = gk_apply(up, activation);
    return project(pass, "down", suffix, routing, hidden);
}

// I32 [used * tokens]: the token that each choice belongs to.
static gk_tensor *tokens_of_choices(const Pass *pass, size_t used) {
    gk_tensor *tokens = node_constant(pass->graph, TYPE_I32, GK_SHAPE(used * chunks_tokens(pass->chunks)));
    for (size_t i = 0; tokens && i < node_count(tokens); i++)
        index_row(tokens, 0)[i] = (int32_t)(i / used);
    return tokens;
}

static gk_tensor *mixture(Pass *pass, gk_tensor *x) {
    // A small change in a score can change the choice, so the router keeps full precision.
    const bool bf16 = pass->graph->bf16;
    gk_graph_allow_bf16(pass->graph, false);
    gk_tensor *scores = pass_linear(pass, "ffn_gate_inp", x); // [experts, tokens, chunks]
    gk_graph_allow_bf16(pass->graph, bf16);
    const size_t used = pass_count(pass, "expert_used_count", 0), tokens = chunks_tokens(pass->chunks);
    gk_tensor *chosen = gk_top_k(scores, used), *shares = gk_softmax(gk_take(scores, chosen), NULL, 1);
    TRY(shares);

    const Grouping grouping = node_group(chosen, node_columns(scores));
    const Routing routing = {grouping.ends, gk_cast(gk_take(tokens_of_choices(pass, used), grouping.order), GK_I32)};
    gk_tensor *sorted = perceptron(pass, "_exps", &routing, gk_get_rows(x, routing.tokens));
    gk_tensor *results =
        gk_reshape(gk_get_rows(sorted, gk_argsort(grouping.order)), GK_SHAPE(node_columns(x), used, tokens));
    return gk_reshape(gk_sum(gk_mul(results, gk_reshape(shares, GK_SHAPE(1, used, tokens))), 1), x->shape);
}

gk_tensor *pass_feed_forward(Pass *pass, gk_tensor *x) {
    return pass_has(pass, "ffn_gate_inp") ? mixture(pass, x) : perceptron(pass, "", NULL, x);
}

// down(activation(gate(x)) * up(x)), once or for each of a token's experts.
#include "network/feed_forward.h"

#include "network/modules.h"
#include "network/routing.h"

#include <math.h>

#define SWIGLU_LIMIT 7.0F
#define SWIGLU_SLOPE 1.702F

// A model has `gate_up`, `gate` and `up`, or `up` alone.
typedef struct {
    const char *gate_up, *gate, *up;
} HiddenNames;

static const HiddenNames dense_names = {.gate_up = "ffn_gate_up", .gate = "ffn_gate", .up = "ffn_up"};
static const HiddenNames expert_names = {.gate_up = "ffn_gate_up_exps", .gate = "ffn_gate_exps", .up = "ffn_up_exps"};
static const HiddenNames shared_names = {
    .gate_up = "ffn_gate_up_shexp", .gate = "ffn_gate_shexp", .up = "ffn_up_shexp"};

static gk_tensor *apply_and_gate(gk_tensor *gate, gk_function function, gk_tensor *up) {
    return up ? gk_gate(gate, function, up) : gk_apply(gate, function);
}

// gate * sigmoid(slope * gate) * (up + 1) is silu(slope * gate) * (up + 1) / slope.
static gk_tensor *clamped_swiglu(const Pass *pass, gk_tensor *gate, gk_tensor *up) {
    if (!up)
        return pass_refuse(pass, "layer %zu's activation needs a gate", pass->layer);
    up = gk_affine(gk_clamp(up, -SWIGLU_LIMIT, SWIGLU_LIMIT), 1 / SWIGLU_SLOPE, 1 / SWIGLU_SLOPE);
    gate = gk_affine(gk_clamp(gate, -INFINITY, SWIGLU_LIMIT), SWIGLU_SLOPE, 0);
    return gk_gate(gate, GK_SILU, up);
}

gk_tensor *pass_activate(const Pass *pass, gk_tensor *gate, gk_tensor *up) {
    switch (pass->spec->activation) {
    case ACTIVATION_SILU:
        return apply_and_gate(gate, GK_SILU, up);
    case ACTIVATION_GELU:
        return apply_and_gate(gate, GK_GELU, up);
    case ACTIVATION_RELU:
        return apply_and_gate(gate, GK_RELU, up);
    case ACTIVATION_RELU_SQUARED:
        return apply_and_gate(gk_apply(gate, GK_RELU), GK_SQUARE, up);
    case ACTIVATION_CLAMPED_SWIGLU:
        break;
    }
    return clamped_swiglu(pass, gate, up);
}

// x [k, used, tokens] and experts [used, tokens] give [n, used, tokens].
static gk_tensor *expert_linear(Pass *pass, const char *name, gk_tensor *x, gk_tensor *experts) {
    gk_tensor *product = pass_multiply_experts(pass, name, x, experts);
    gk_tensor *biases = pass_optional_tensor(pass, name, ".bias");
    return biases ? gk_add(product, gk_get_rows(biases, experts)) : product;
}

// `experts` is NULL for a dense matrix.
static gk_tensor *project(Pass *pass, const char *name, gk_tensor *x, gk_tensor *experts) {
    if (!experts)
        return pass_linear(pass, name, x);
    gk_tensor *product = expert_linear(pass, name, x, experts);
    gk_tensor *scales = pass_scale(pass, name);
    return scales ? gk_mul(product, gk_get_rows(gk_transpose(scales), experts)) : product;
}

// The input of the down projection.
static gk_tensor *hidden_layer(Pass *pass, const HiddenNames *names, gk_tensor *x, gk_tensor *experts) {
    const size_t first_use = pass->use_count;
    const bool named_fused = pass_has(pass, names->gate_up);
    gk_tensor *up = project(pass, named_fused ? names->gate_up : names->up, x, experts), *hidden = NULL;
    TRY(up);

    const size_t half = node_columns(up) / 2;
    if (pass_has(pass, names->gate))
        hidden = pass_activate(pass, project(pass, names->gate, x, experts), up);
    else if (named_fused || (names == &dense_names && half == pass->spec->ffn_length))
        hidden = pass_activate(pass, gk_slice(up, 0, 0, half), gk_slice(up, 0, half, half));
    else
        hidden = pass_activate(pass, up, NULL);
    TRY(hidden);

    for (size_t i = first_use; i < pass->use_count; i++)
        pass->network->tensor_uses[pass->uses[i].tensor].is_hidden = true;
    if (!experts && node_columns(hidden) == node_columns(up)) {
        pass->uses[first_use].hidden = hidden;
        pass->network->tensor_uses[pass->uses[first_use].tensor].is_up = true;
    }
    return hidden;
}

// The sum of the chosen experts' results, by their routing weights.
static gk_tensor *mixture(Pass *pass, gk_tensor *x, Routing routing) {
    TRY(x && routing.weights);
    const size_t used = node_columns(routing.experts), tokens = chunks_tokens(pass->chunks), width = node_columns(x);
    gk_tensor *experts = gk_reshape(routing.experts, GK_SHAPE(used, tokens));
    gk_tensor *rows = gk_broadcast(gk_reshape(x, GK_SHAPE(width, 1, tokens)), GK_SHAPE(width, used, tokens));
    TRY(experts);

    gk_tensor *hidden = hidden_layer(pass, &expert_names, rows, experts);       // [expert length, used, tokens]
    gk_tensor *results = expert_linear(pass, "ffn_down_exps", hidden, experts); // [width, used, tokens]
    gk_tensor *weights = gk_reshape(routing.weights, GK_SHAPE(used, 1, tokens));
    return gk_reshape(gk_matmul(gk_transpose(results), weights), gk_shape_of(x));
}

static gk_tensor *add_shared_expert(Pass *pass, gk_tensor *x, gk_tensor *routed) {
    if (!pass_has(pass, "ffn_down_shexp"))
        return routed;
    gk_tensor *hidden = hidden_layer(pass, &shared_names, x, NULL);
    if (!pass_has(pass, "ffn_gate_inp_shexp"))
        return gk_add(routed, pass_linear_to_residual(pass, "ffn_down_shexp", hidden));

    gk_tensor *weight = gk_apply(pass_linear(pass, "ffn_gate_inp_shexp", x), GK_SIGMOID);
    return gk_add(routed, gk_mul(pass_linear(pass, "ffn_down_shexp", hidden), weight));
}

// The router and the experts may each have a norm of the residual, and each part a norm of its result.
static gk_tensor *dense_and_experts(Pass *pass, gk_tensor *residual, gk_tensor *x) {
    gk_tensor *dense = pass_linear(pass, "ffn_down", hidden_layer(pass, &dense_names, x, NULL));

    gk_tensor *router_input = x, *scale = pass_optional_tensor(pass, "ffn_gate_inp", ".scale");
    if (scale) {
        scale = gk_affine(scale, 1 / sqrtf((float)pass->network->width), 0);
        router_input = gk_rms_norm(residual, scale, pass->network->spec.epsilon);
    }
    const Routing routing = pass_route(pass, router_input);

    gk_tensor *input = pass_has(pass, "pre_ffw_norm_2") ? pass_norm(pass, "pre_ffw_norm_2", residual) : x;
    gk_tensor *routed = pass_optional_norm(pass, "post_ffw_norm_2", mixture(pass, input, routing));
    return gk_add(pass_optional_norm(pass, "post_ffw_norm_1", dense), routed);
}

gk_tensor *pass_feed_forward(Pass *pass, gk_tensor *residual, gk_tensor *x) {
    if (pass->spec->ffn == FFN_DENSE_AND_EXPERTS)
        return dense_and_experts(pass, residual, x);
    if (pass->spec->ffn == FFN_EXPERTS)
        return add_shared_expert(pass, x, mixture(pass, x, pass_route(pass, x)));
    return pass_linear_to_residual(pass, "ffn_down", hidden_layer(pass, &dense_names, x, NULL));
}

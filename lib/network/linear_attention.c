// A layer's gated delta rule, which takes the place of attention in most of Qwen3.5's layers.
#include "network/pass.h"

#include <math.h>

// Each channel by itself, over the token and those just before it.
static gk_tensor *convolve(Pass *pass, gk_tensor *x) {
    gk_tensor *kernel = pass_tensor(pass, "ssm_conv1d", ".weight", false), *sum = NULL;
    TRY(kernel && x);
    const size_t taps = node_columns(kernel);
    gk_tensor *by_tap = gk_cast(gk_transpose(kernel), GK_F32), *padded = gk_pad(x, 1, taps - 1, 0);
    for (size_t tap = 0; tap < taps; tap++) {
        gk_tensor *term = gk_mul(gk_slice(padded, 1, tap, pass->chunks.length), gk_slice(by_tap, 1, tap, 1));
        sum = tap ? gk_add(sum, term) : term;
    }
    return sum;
}

// To a length of `length`, for each of the value heads, which take the key heads in turn.
static gk_tensor *normalised(const Pass *pass, gk_tensor *x, float length, gk_shape shape) {
    const float size = (float)shape.size[0];
    return gk_repeat(
        gk_rms_norm(x, node_filled(pass->graph, length / sqrtf(size), GK_SHAPE(shape.size[0])), 1e-6F / size), shape);
}

gk_tensor *pass_linear_attention(Pass *pass, gk_tensor *x) {
    const size_t heads = pass_count(pass, "ssm.time_step_rank", 0), key_heads = pass_count(pass, "ssm.group_count", 0);
    gk_tensor *all =
        pass_heads(pass, gk_apply(convolve(pass, pass_linear(pass, "attn_qkv", x)), GK_SILU), 2 * key_heads + heads);
    gk_tensor *gates = pass_heads(pass, pass_linear(pass, "attn_gate", x), heads),
              *values = gk_slice(all, 1, 2 * key_heads, heads);
    gk_tensor *strength = gk_apply(pass_linear(pass, "ssm_beta", x), GK_SIGMOID);
    gk_tensor *rate =
        gk_apply(gk_add(pass_linear(pass, "ssm_alpha", x), pass_tensor(pass, "ssm_dt", ".bias", false)), GK_SOFTPLUS);
    gk_tensor *decay = gk_apply(gk_mul(rate, pass_tensor(pass, "ssm_a", "", false)), GK_EXP);
    TRY(values);
    gk_tensor *queries =
        normalised(pass, gk_slice(all, 1, 0, key_heads), 1 / sqrtf((float)node_columns(all)), values->shape);
    gk_tensor *keys = normalised(pass, gk_slice(all, 1, key_heads, key_heads), 1, values->shape);
    gk_tensor *mixed =
        gk_delta_rule(queries, keys, values, pass_heads(pass, decay, heads), pass_heads(pass, strength, heads));
    return pass_output(pass, "ssm_out",
                       pass_join_heads(pass, gk_gate(gates, GK_SILU, pass_norm(pass, "ssm_norm", mixed))));
}

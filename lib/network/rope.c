// A layer's rotary positions, from the model's metadata.
#include "network/pass.h"

#include <math.h>

gk_tensor *pass_positions(const Pass *pass) {
    gk_tensor *positions = node_constant(pass->graph, TYPE_I32, GK_SHAPE(1, pass->chunks.length));
    for (size_t i = 0; positions && i < pass->chunks.length; i++)
        *index_row(positions, i) = (int32_t)i;
    return positions;
}

static bool read_scaling(Pass *pass, gk_rope_settings *rope) {
    const Network *network = pass->network;
    const char *kind = network_text(network, "rope.scaling.type");
    const size_t original =
        pass_count(pass, "rope.scaling.original_context_length", pass_count(pass, "context_length", 0));
    rope->magnitude = network_real(network, "rope.scaling.attn_factor", 1);
    if (!text_equals(kind, "none"))
        rope->factor = network_real(network, "rope.scaling.factor", network_real(network, "rope.scale_linear", 1));
    if (text_equals(kind, "yarn")) {
        rope->yarn_length = original;
        rope->magnitude *= rope->factor > 1 ? 1 + 0.1F * logf(rope->factor) : 1;
    } else if (*kind && !text_matches_any(kind, "none|linear|longrope")) {
        return pass_refuse(pass, "the rope scaling '%s' is not known", kind);
    }
    const char *listed = pass->chunks.length > original ? "/rope_factors_long" : "/rope_factors_short";
    const gk_tensor *divisors = pass_tensor(pass, pass_has(pass, listed) ? listed : "/rope_freqs", ".weight", true);
    if (divisors && (divisors->type != TYPE_F32 || node_count(divisors) < rope->dimensions / 2))
        return pass_refuse(pass, "tensor %s is not one F32 value for each pair", divisors->name);
    rope->divisors = divisors ? divisors->data : NULL;
    return true;
}

gk_tensor *pass_rope(Pass *pass, gk_tensor *x, bool sliding) {
    const Network *network = pass->network;
    const Design *design = network->design;
    if (!x || design->rope == TURN_NOTHING)
        return x;
    gk_rope_settings rope = {pass_count(pass, "rope.dimension_count", node_columns(x)), design->rope == TURN_HALVES,
                             network_real(network, "rope.freq_base", 1e4F)};
    if (sliding && design->sliding_base > 0)
        rope.base = network_real(network, "rope.freq_base_swa", design->sliding_base);
    else
        TRY(read_scaling(pass, &rope));
    return gk_rope(x, pass_positions(pass), &rope);
}

// A layer's rotary positions, from the model's metadata.
#include "network/pass.h"

#include <math.h>

// In text, all the positions of a sectioned rope are the same, so one serves.
static gk_tensor *positions_of(const Pass *pass) {
    gk_tensor *positions = node_constant(pass->graph, TYPE_I32, GK_SHAPE(1, pass->chunks.length));
    for (size_t i = 0; positions && i < pass->chunks.length; i++)
        *index_row(positions, i) = (int32_t)i;
    return positions;
}

static float yarn_growth(const Network *network, float share) {
    const float factor = network_real(network, "rope.scaling.factor", 1);
    return factor > 1 && text_equals(network_text(network, "rope.scaling.type"), "yarn")
               ? 1 + 0.1F * share * logf(factor)
               : 1;
}

// DeepSeek's multiplier is stored as a tenth, and cancels out here.
static float magnitude_of(const Network *network) {
    const float multiplier = network_real(network, "rope.scaling.yarn_log_multiplier", 0);
    const bool cancels = multiplier != 0 && model_setting(&network->model, "attention.kv_lora_rank");
    return network_real(network, "rope.scaling.attn_factor", 1) *
           (cancels ? 1 : yarn_growth(network, 1) / yarn_growth(network, multiplier));
}

float pass_yarn_sharpening(const Pass *pass) {
    return magnitude_of(pass->network) *
           yarn_growth(pass->network, 10 * network_real(pass->network, "rope.scaling.yarn_log_multiplier", 0));
}

static bool read_scaling(Pass *pass, gk_rope_settings *rope) {
    const Network *network = pass->network;
    const char *kind = network_text(network, "rope.scaling.type");
    const size_t original =
        pass_count(pass, "rope.scaling.original_context_length", pass_count(pass, "context_length", 0));
    rope->magnitude = magnitude_of(network);
    if (!text_equals(kind, "none"))
        rope->factor = network_real(network, "rope.scaling.factor", network_real(network, "rope.scale_linear", 1));
    rope->yarn_length = text_equals(kind, "yarn") ? original : 0;
    if (*kind && !text_matches_any(kind, "none|linear|yarn|longrope"))
        return pass_refuse(pass, "the rope scaling '%s' is not known", kind);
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
    if (sliding && design->sliding_base > 0) {
        rope.base = network_real(network, "rope.freq_base_swa", design->sliding_base);
        rope.dimensions = pass_count(pass, "rope.dimension_count_swa", node_columns(x));
    } else {
        TRY(read_scaling(pass, &rope));
    }
    return gk_rope(x, positions_of(pass), &rope);
}

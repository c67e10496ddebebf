// Classifies tensors by name.
#include "model/roles.h"

#include "base/numbers.h"

#include <fnmatch.h>

static const struct {
    const char *pattern;
    Role role;
} role_patterns[] = {
    {OUTPUT_TENSOR, ROLE_OUTPUT},
    {EMBEDDING_TENSOR, ROLE_EMBEDDING},
    {"per_layer_token_embd.weight", ROLE_EMBEDDING},
    {"*attn_qkv.weight*", ROLE_VALUE},
    {"*attn_kv_b.weight*", ROLE_VALUE},
    {"*attn_v.weight*", ROLE_VALUE},
    {"*attn_k.weight*", ROLE_KEY},
    {"*attn_q.weight*", ROLE_QUERY},
    {"*attn_output.weight*", ROLE_ATTENTION_OUTPUT},
    {"*ffn_up*", ROLE_UP},
    {"*ffn_gate*", ROLE_GATE},
    {"*ffn_down*", ROLE_DOWN},
};

// llama.cpp computes with these in ways that quantized types do not support, or they are tiny and decisive.
static const char kept_everywhere[] =
    "position_embd.weight|token_types.weight|*_norm.weight*|*ffn_gate_inp.weight*|*altup*|*laurel*|"
    "*per_layer_model_proj*|*ssm_conv1d*|*shortconv.conv.weight*|*attn_rel_b.weight*|*.position_embd*|"
    "*sam.pos_embd*|*sam.neck.*|*sam.net_*|*.rel_pos*|*.patch_embd*|*.patch_merger*|*time_mix_first.weight*|"
    "*time_mix_[wva][012].weight*|*time_mix_g[12].weight*|*time_mix_decay_w[12].weight*|"
    "*time_mix_lerp_fused.weight*";

// Convolutions, tables, and the small layers at either end of a diffusion model.
static const char kept_in_other_models[] =
    "*norm.weight|*conv*|*embed*|*embd*|*_emb*|*pos_*|*relative_attention_bias*|*img_in.*|*txt_in.*|*time_in.*|"
    "*vector_in.*|*guidance_in.*|*final_layer.*|proj_out.*|head.*|mm.input_projection.*";

Role role_of(const char *name) {
    for (size_t i = 0; i < COUNT_OF(role_patterns); i++)
        if (fnmatch(role_patterns[i].pattern, name, 0) == 0)
            return role_patterns[i].role;
    return ROLE_OTHER;
}

const char *role_name(Role role) {
    static const char *const names[ROLE_COUNT] = {
        [ROLE_OTHER] = "other",         [ROLE_OUTPUT] = "output",
        [ROLE_EMBEDDING] = "embedding", [ROLE_QUERY] = "attn_q",
        [ROLE_KEY] = "attn_k",          [ROLE_VALUE] = "attn_v",
        [ROLE_GATE] = "ffn_gate",       [ROLE_UP] = "ffn_up",
        [ROLE_DOWN] = "ffn_down",       [ROLE_ATTENTION_OUTPUT] = "attn_output",
    };
    return names[role];
}

bool is_language_model(const Model *model) { return model_setting(model, "block_count") != NULL; }

const char *reason_to_keep(const ModelTensor *tensor, bool language_model) {
    const uint32_t rank = shape_used_rank(&tensor->data->shape);
    if (!type_is_float(tensor->data->type) && !type_is_quantized(tensor->data->type))
        return "kept: not a weight type";
    if (rank < 2 || !tensor_weights(tensor->data))
        return "kept: not a matrix";
    if (fnmatch("*weight", tensor->name, 0) != 0)
        return "kept: not a weight";
    if (rank > (language_model ? 4 : 2))
        return "kept: too many dimensions";
    if (text_matches_any(tensor->name, kept_everywhere) ||
        (!language_model && text_matches_any(tensor->name, kept_in_other_models)))
        return "kept: sensitive";
    return NULL;
}

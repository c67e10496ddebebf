// The modules of each kind of layer.
#include "import/module_rules.h"

#define LAYER "layers.{L}."
#define BLOCK "blk.{L}."
#define ATTENTION(query_transform, qkv_bias, output_bias)                                              \
    {LAYER "self_attn.q_proj", BLOCK "attn_q", SIZE_QUERIES, SIZE_HIDDEN, qkv_bias, query_transform},  \
        {LAYER "self_attn.k_proj", BLOCK "attn_k", SIZE_KEYS, SIZE_HIDDEN, qkv_bias, query_transform}, \
        {LAYER "self_attn.v_proj", BLOCK "attn_v", SIZE_VALUES, SIZE_HIDDEN, qkv_bias}, {              \
        LAYER "self_attn.o_proj", BLOCK "attn_output", SIZE_HIDDEN, SIZE_QUERIES, output_bias          \
    }
#define HEAD_NORMS(how)                                                                         \
    {LAYER "self_attn.q_norm", BLOCK "attn_q_norm", SIZE_HEAD, .transform = (how)}, {           \
        LAYER "self_attn.k_norm", BLOCK "attn_k_norm", SIZE_HEAD, .transform = (how), SIZE_KEYS \
    }

const ModuleRule tables[] = {
    {"embed_tokens", "token_embd", SIZE_VOCABULARY, SIZE_HIDDEN},
    {"lm_head", "output", SIZE_VOCABULARY, SIZE_HIDDEN},
    {0},
};
const ModuleRule llama_norms[] = {
    {"norm", "output_norm", SIZE_HIDDEN},
    {LAYER "input_layernorm", BLOCK "attn_norm", SIZE_HIDDEN},
    {LAYER "post_attention_layernorm", BLOCK "ffn_norm", SIZE_HIDDEN},
    {0},
};
#define NORM(source, target, how) \
    { source, target, SIZE_HIDDEN, .transform = (how) }
#define OUTER_NORMS(how)                                                                     \
    NORM("norm", "output_norm", how), NORM(LAYER "input_layernorm", BLOCK "attn_norm", how), \
        NORM(LAYER "post_attention_layernorm", BLOCK "post_attention_norm", how)
#define FEED_FORWARD_NORMS(how)                                     \
    NORM(LAYER "pre_feedforward_layernorm", BLOCK "ffn_norm", how), \
        NORM(LAYER "post_feedforward_layernorm", BLOCK "post_ffw_norm", how)

const ModuleRule gemma_norms[] = {OUTER_NORMS(PLUS_ONE), FEED_FORWARD_NORMS(PLUS_ONE), {0}};
const ModuleRule gemma4_norms[] = {OUTER_NORMS(AS_STORED), FEED_FORWARD_NORMS(AS_STORED), {0}};
const ModuleRule qwen35_norms[] = {OUTER_NORMS(PLUS_ONE), {0}};
const ModuleRule gpt_oss_norms[] = {OUTER_NORMS(AS_STORED), {0}};

const ModuleRule llama_attention[] = {ATTENTION(INTERLEAVED, "attention_bias", "attention_bias"), {0}};
const ModuleRule qwen2_attention[] = {ATTENTION(AS_STORED, ALWAYS, NULL), {0}};
const ModuleRule qwen3_attention[] = {ATTENTION(AS_STORED, NULL, NULL), HEAD_NORMS(AS_STORED), {0}};
const ModuleRule gemma2_attention[] = {ATTENTION(AS_STORED, NULL, NULL), {0}};
const ModuleRule gemma3_attention[] = {ATTENTION(AS_STORED, NULL, NULL), HEAD_NORMS(PLUS_ONE), {0}};
const ModuleRule gpt_oss_attention[] = {
    ATTENTION(AS_STORED, ALWAYS, ALWAYS),
    {LAYER "self_attn.sinks", BLOCK "attn_sinks.weight", SIZE_HEADS, .whole_name = true},
    {0},
};

const ModuleRule gated_mlp[] = {
    {LAYER "mlp.gate_proj", BLOCK "ffn_gate", SIZE_FEED_FORWARD, SIZE_HIDDEN, "mlp_bias"},
    {LAYER "mlp.up_proj", BLOCK "ffn_up", SIZE_FEED_FORWARD, SIZE_HIDDEN, "mlp_bias"},
    {LAYER "mlp.down_proj", BLOCK "ffn_down", SIZE_HIDDEN, SIZE_FEED_FORWARD, "mlp_bias"},
    {0},
};
#define EXPERT(name, mixtral_name) \
    LAYER "mlp.experts.{E}." name "|" LAYER "experts.{E}." name "|" LAYER "block_sparse_moe.experts.{E}." mixtral_name
const ModuleRule experts[] = {
    {LAYER "mlp.gate|" LAYER "block_sparse_moe.gate|" LAYER "router.proj", BLOCK "ffn_gate_inp", SIZE_EXPERTS,
     SIZE_HIDDEN},
    {EXPERT("gate_proj", "w1"), BLOCK "ffn_gate_exps", SIZE_EXPERT_FEED_FORWARD, SIZE_HIDDEN},
    {EXPERT("up_proj", "w3"), BLOCK "ffn_up_exps", SIZE_EXPERT_FEED_FORWARD, SIZE_HIDDEN},
    {EXPERT("down_proj", "w2"), BLOCK "ffn_down_exps", SIZE_HIDDEN, SIZE_EXPERT_FEED_FORWARD},
    {0},
};
const ModuleRule phi3_layers[] = {
    {LAYER "self_attn.qkv_proj", BLOCK "attn_qkv", SIZE_FUSED_QKV, SIZE_HIDDEN},
    {LAYER "self_attn.o_proj", BLOCK "attn_output", SIZE_HIDDEN, SIZE_QUERIES},
    {LAYER "mlp.gate_up_proj", BLOCK "ffn_up", SIZE_FUSED_GATE_UP, SIZE_HIDDEN},
    {LAYER "mlp.down_proj", BLOCK "ffn_down", SIZE_HIDDEN, SIZE_FEED_FORWARD},
    {0},
};
const ModuleRule gpt2_modules[] = {
    {"wte", "token_embd", SIZE_VOCABULARY, SIZE_HIDDEN},
    {"lm_head", "output", SIZE_VOCABULARY, SIZE_HIDDEN},
    {"wpe", "position_embd", SIZE_POSITIONS, SIZE_HIDDEN},
    {"ln_f", "output_norm", SIZE_HIDDEN, .bias = ALWAYS},
    {"h.{L}.ln_1", BLOCK "attn_norm", SIZE_HIDDEN, .bias = ALWAYS},
    {"h.{L}.ln_2", BLOCK "ffn_norm", SIZE_HIDDEN, .bias = ALWAYS},
    {"h.{L}.attn.c_attn", BLOCK "attn_qkv", SIZE_FUSED_QKV, SIZE_HIDDEN, ALWAYS, TRANSPOSED},
    {"h.{L}.attn.c_proj", BLOCK "attn_output", SIZE_HIDDEN, SIZE_HIDDEN, ALWAYS, TRANSPOSED},
    {"h.{L}.mlp.c_fc", BLOCK "ffn_up", SIZE_FEED_FORWARD, SIZE_HIDDEN, ALWAYS, TRANSPOSED},
    {"h.{L}.mlp.c_proj", BLOCK "ffn_down", SIZE_HIDDEN, SIZE_FEED_FORWARD, ALWAYS, TRANSPOSED},
    {0},
};
#define ENCODER "encoder.layer.{L}."
const ModuleRule bert_modules[] = {
    {"embeddings.word_embeddings", "token_embd", SIZE_VOCABULARY, SIZE_HIDDEN},
    {"embeddings.position_embeddings", "position_embd", SIZE_POSITIONS, SIZE_HIDDEN},
    {"embeddings.token_type_embeddings", "token_types", SIZE_TOKEN_TYPES, SIZE_HIDDEN},
    {"embeddings.LayerNorm", "token_embd_norm", SIZE_HIDDEN, .bias = ALWAYS},
    {ENCODER "attention.self.query", BLOCK "attn_q", SIZE_HIDDEN, SIZE_HIDDEN, ALWAYS},
    {ENCODER "attention.self.key", BLOCK "attn_k", SIZE_HIDDEN, SIZE_HIDDEN, ALWAYS},
    {ENCODER "attention.self.value", BLOCK "attn_v", SIZE_HIDDEN, SIZE_HIDDEN, ALWAYS},
    {ENCODER "attention.output.dense", BLOCK "attn_output", SIZE_HIDDEN, SIZE_HIDDEN, ALWAYS},
    {ENCODER "attention.output.LayerNorm", BLOCK "attn_output_norm", SIZE_HIDDEN, .bias = ALWAYS},
    {ENCODER "intermediate.dense", BLOCK "ffn_up", SIZE_FEED_FORWARD, SIZE_HIDDEN, ALWAYS},
    {ENCODER "output.dense", BLOCK "ffn_down", SIZE_HIDDEN, SIZE_FEED_FORWARD, ALWAYS},
    {ENCODER "output.LayerNorm", BLOCK "layer_output_norm", SIZE_HIDDEN, .bias = ALWAYS},
    {0},
};

#define LINEAR LAYER "linear_attn."
const ModuleRule qwen35_mixers[] = {
    {LAYER "self_attn.q_proj", BLOCK "attn_q", SIZE_GATED_QUERIES, SIZE_HIDDEN},
    {LAYER "self_attn.k_proj", BLOCK "attn_k", SIZE_KEYS, SIZE_HIDDEN},
    {LAYER "self_attn.v_proj", BLOCK "attn_v", SIZE_VALUES, SIZE_HIDDEN},
    {LAYER "self_attn.o_proj", BLOCK "attn_output", SIZE_HIDDEN, SIZE_QUERIES},
    HEAD_NORMS(PLUS_ONE),
    {LINEAR "in_proj_qkv", BLOCK "attn_qkv", SIZE_LINEAR_QKV, SIZE_HIDDEN, .transform = DEALT_ROWS},
    {LINEAR "in_proj_z", BLOCK "attn_gate", SIZE_LINEAR_VALUES, SIZE_HIDDEN, .transform = DEALT_ROWS},
    {LINEAR "in_proj_a", BLOCK "ssm_alpha", SIZE_LINEAR_HEADS, SIZE_HIDDEN, .transform = DEALT_ROWS},
    {LINEAR "in_proj_b", BLOCK "ssm_beta", SIZE_LINEAR_HEADS, SIZE_HIDDEN, .transform = DEALT_ROWS},
    {LINEAR "conv1d", BLOCK "ssm_conv1d", SIZE_LINEAR_QKV, SIZE_CONVOLUTION, .transform = DEALT_ROWS,
     .any_shape = true},
    {LINEAR "dt_bias", BLOCK "ssm_dt.bias", SIZE_LINEAR_HEADS, .transform = DEALT_ROWS, .whole_name = true},
    {LINEAR "A_log", BLOCK "ssm_a", SIZE_LINEAR_HEADS, .transform = DEALT_DECAYS, .whole_name = true},
    {LINEAR "norm", BLOCK "ssm_norm", SIZE_LINEAR_HEAD},
    {LINEAR "out_proj", BLOCK "ssm_out", SIZE_HIDDEN, SIZE_LINEAR_VALUES, .transform = DEALT_COLUMNS},
    {0},
};

// All such layers share these tensors.
const ModuleRule prediction_layers[] = {
    {"mtp.fc", BLOCK "nextn.eh_proj", SIZE_HIDDEN, SIZE_PREDICTION},
    {"mtp.pre_fc_norm_embedding", BLOCK "nextn.enorm", SIZE_HIDDEN, .transform = PLUS_ONE, SIZE_PREDICTION},
    {"mtp.pre_fc_norm_hidden", BLOCK "nextn.hnorm", SIZE_HIDDEN, .transform = PLUS_ONE, SIZE_PREDICTION},
    {"mtp.norm", BLOCK "nextn.shared_head_norm", SIZE_HIDDEN, .transform = PLUS_ONE, SIZE_PREDICTION},
    {0},
};

#define SHARED(name) LAYER "mlp.shared_expert." name "|" LAYER "mlp.shared_experts." name
const ModuleRule shared_expert[] = {
    {SHARED("gate_proj"), BLOCK "ffn_gate_shexp", SIZE_SHARED_FEED_FORWARD, SIZE_HIDDEN},
    {SHARED("up_proj"), BLOCK "ffn_up_shexp", SIZE_SHARED_FEED_FORWARD, SIZE_HIDDEN},
    {SHARED("down_proj"), BLOCK "ffn_down_shexp", SIZE_HIDDEN, SIZE_SHARED_FEED_FORWARD},
    {0},
};

const ModuleRule shared_expert_gate[] = {
    {LAYER "mlp.shared_expert_gate", BLOCK "ffn_gate_inp_shexp", SIZE_ONE, SIZE_HIDDEN}, {0}};

const ModuleRule gemma4_parts[] = {
    {"embed_tokens_per_layer", "per_layer_token_embd", SIZE_VOCABULARY, SIZE_ALL_PER_LAYER},
    {"per_layer_model_projection", "per_layer_model_proj", SIZE_ALL_PER_LAYER, SIZE_HIDDEN, .merge_only = true},
    {"per_layer_projection_norm", "per_layer_proj_norm", SIZE_PER_LAYER},
    {LAYER "per_layer_input_gate", BLOCK "inp_gate", SIZE_PER_LAYER, SIZE_HIDDEN},
    {LAYER "per_layer_projection", BLOCK "proj", SIZE_HIDDEN, SIZE_PER_LAYER},
    {LAYER "post_per_layer_input_norm", BLOCK "post_norm", SIZE_HIDDEN, .needs = SIZE_PER_LAYER},
    {LAYER "layer_scalar", BLOCK "layer_output_scale.weight", SIZE_ONE, .whole_name = true},
    {LAYER "router.scale", BLOCK "ffn_gate_inp.scale", SIZE_HIDDEN, .needs = SIZE_EXPERTS, .whole_name = true},
    {LAYER "router.per_expert_scale", BLOCK "ffn_down_exps.scale", SIZE_EXPERTS, .whole_name = true},
    {LAYER "pre_feedforward_layernorm_2", BLOCK "pre_ffw_norm_2", SIZE_HIDDEN, .needs = SIZE_EXPERTS},
    {LAYER "post_feedforward_layernorm_1", BLOCK "post_ffw_norm_1", SIZE_HIDDEN, .needs = SIZE_EXPERTS},
    {LAYER "post_feedforward_layernorm_2", BLOCK "post_ffw_norm_2", SIZE_HIDDEN, .needs = SIZE_EXPERTS},
    {0},
};

const ModuleRule gpt_oss_experts[] = {
    {LAYER "mlp.router", BLOCK "ffn_gate_inp", SIZE_EXPERTS, SIZE_HIDDEN, ALWAYS},
    {LAYER "mlp.experts.{E}.gate_proj", BLOCK "ffn_gate_exps", SIZE_EXPERT_FEED_FORWARD, SIZE_HIDDEN, ALWAYS},
    {LAYER "mlp.experts.{E}.up_proj", BLOCK "ffn_up_exps", SIZE_EXPERT_FEED_FORWARD, SIZE_HIDDEN, ALWAYS},
    {LAYER "mlp.experts.{E}.down_proj", BLOCK "ffn_down_exps", SIZE_HIDDEN, SIZE_EXPERT_FEED_FORWARD, ALWAYS},
    {0},
};

const ModuleRule latent_attention[] = {
    {LAYER "self_attn.q_proj", BLOCK "attn_q", SIZE_DIRECT_QUERIES, SIZE_HIDDEN, .merge_only = true},
    {LAYER "self_attn.q_a_proj", BLOCK "attn_q_a", SIZE_QUERY_RANK, SIZE_HIDDEN, .merge_only = true},
    {LAYER "self_attn.q_a_layernorm", BLOCK "attn_q_a_norm", SIZE_QUERY_RANK},
    {LAYER "self_attn.q_b_proj", BLOCK "attn_q_b", SIZE_QUERIES, SIZE_QUERY_RANK, .merge_only = true},
    {LAYER "self_attn.kv_a_proj_with_mqa", BLOCK "attn_kv_a_mqa", SIZE_LATENT_AND_ROPE, SIZE_HIDDEN,
     .merge_only = true},
    {LAYER "self_attn.kv_a_layernorm", BLOCK "attn_kv_a_norm", SIZE_LATENT},
    {LAYER "self_attn.kv_b_proj", BLOCK "attn_k_b", SIZE_EXPANDED, SIZE_LATENT, .transform = LATENT_KEYS,
     .merge_only = true},
    {LAYER "self_attn.kv_b_proj", BLOCK "attn_v_b", SIZE_EXPANDED, SIZE_LATENT, .transform = LATENT_VALUES,
     .merge_only = true},
    {LAYER "self_attn.o_proj", BLOCK "attn_output", SIZE_HIDDEN, SIZE_VALUES},
    {0},
};

const ModuleRule routing_bias[] = {
    {LAYER "mlp.gate.e_score_correction_bias", BLOCK "exp_probs_b.bias", SIZE_EXPERTS, .whole_name = true},
    {0},
};

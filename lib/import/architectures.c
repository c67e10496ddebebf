// The architectures that can be converted.
#include "import/architecture.h"

#include "base/numbers.h"

#define LAYER "layers.{L}."
#define BLOCK "blk.{L}."
#define ATTENTION(query_transform, qkv_bias, output_bias)                                              \
    {LAYER "self_attn.q_proj", BLOCK "attn_q", SIZE_QUERIES, SIZE_HIDDEN, qkv_bias, query_transform},  \
        {LAYER "self_attn.k_proj", BLOCK "attn_k", SIZE_KEYS, SIZE_HIDDEN, qkv_bias, query_transform}, \
        {LAYER "self_attn.v_proj", BLOCK "attn_v", SIZE_KEYS, SIZE_HIDDEN, qkv_bias}, {                \
        LAYER "self_attn.o_proj", BLOCK "attn_output", SIZE_HIDDEN, SIZE_QUERIES, output_bias          \
    }
#define HEAD_NORMS(how)                                                               \
    {LAYER "self_attn.q_norm", BLOCK "attn_q_norm", SIZE_HEAD, .transform = (how)}, { \
        LAYER "self_attn.k_norm", BLOCK "attn_k_norm", SIZE_HEAD, .transform = (how)  \
    }

static const ModuleRule tables[] = {
    {"embed_tokens", "token_embd", SIZE_VOCABULARY, SIZE_HIDDEN},
    {"lm_head", "output", SIZE_VOCABULARY, SIZE_HIDDEN},
    {0},
};
static const ModuleRule llama_norms[] = {
    {"norm", "output_norm", SIZE_HIDDEN},
    {LAYER "input_layernorm", BLOCK "attn_norm", SIZE_HIDDEN},
    {LAYER "post_attention_layernorm", BLOCK "ffn_norm", SIZE_HIDDEN},
    {0},
};
static const ModuleRule gemma_norms[] = {
    {"norm", "output_norm", SIZE_HIDDEN, .transform = PLUS_ONE},
    {LAYER "input_layernorm", BLOCK "attn_norm", SIZE_HIDDEN, .transform = PLUS_ONE},
    {LAYER "post_attention_layernorm", BLOCK "post_attention_norm", SIZE_HIDDEN, .transform = PLUS_ONE},
    {LAYER "pre_feedforward_layernorm", BLOCK "ffn_norm", SIZE_HIDDEN, .transform = PLUS_ONE},
    {LAYER "post_feedforward_layernorm", BLOCK "post_ffw_norm", SIZE_HIDDEN, .transform = PLUS_ONE},
    {0},
};
static const ModuleRule llama_attention[] = {ATTENTION(INTERLEAVED, "attention_bias", "attention_bias"), {0}};
static const ModuleRule qwen2_attention[] = {ATTENTION(AS_STORED, ALWAYS, NULL), {0}};
static const ModuleRule qwen3_attention[] = {ATTENTION(AS_STORED, NULL, NULL), HEAD_NORMS(AS_STORED), {0}};
static const ModuleRule gemma2_attention[] = {ATTENTION(AS_STORED, NULL, NULL), {0}};
static const ModuleRule gemma3_attention[] = {ATTENTION(AS_STORED, NULL, NULL), HEAD_NORMS(PLUS_ONE), {0}};
static const ModuleRule gated_mlp[] = {
    {LAYER "mlp.gate_proj", BLOCK "ffn_gate", SIZE_FEED_FORWARD, SIZE_HIDDEN, "mlp_bias"},
    {LAYER "mlp.up_proj", BLOCK "ffn_up", SIZE_FEED_FORWARD, SIZE_HIDDEN, "mlp_bias"},
    {LAYER "mlp.down_proj", BLOCK "ffn_down", SIZE_HIDDEN, SIZE_FEED_FORWARD, "mlp_bias"},
    {0},
};
#define EXPERT(name, mixtral_name) LAYER "mlp.experts.{E}." name "|" LAYER "block_sparse_moe.experts.{E}." mixtral_name
static const ModuleRule experts[] = {
    {LAYER "mlp.gate|" LAYER "block_sparse_moe.gate", BLOCK "ffn_gate_inp", SIZE_EXPERTS, SIZE_HIDDEN},
    {EXPERT("gate_proj", "w1"), BLOCK "ffn_gate_exps", SIZE_EXPERT_FEED_FORWARD, SIZE_HIDDEN},
    {EXPERT("up_proj", "w3"), BLOCK "ffn_up_exps", SIZE_EXPERT_FEED_FORWARD, SIZE_HIDDEN},
    {EXPERT("down_proj", "w2"), BLOCK "ffn_down_exps", SIZE_HIDDEN, SIZE_EXPERT_FEED_FORWARD},
    {0},
};
static const ModuleRule phi3_layers[] = {
    {LAYER "self_attn.qkv_proj", BLOCK "attn_qkv", SIZE_FUSED_QKV, SIZE_HIDDEN},
    {LAYER "self_attn.o_proj", BLOCK "attn_output", SIZE_HIDDEN, SIZE_QUERIES},
    {LAYER "mlp.gate_up_proj", BLOCK "ffn_up", SIZE_FUSED_GATE_UP, SIZE_HIDDEN},
    {LAYER "mlp.down_proj", BLOCK "ffn_down", SIZE_HIDDEN, SIZE_FEED_FORWARD},
    {0},
};
static const ModuleRule gpt2_modules[] = {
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
static const ModuleRule bert_modules[] = {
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

static const SettingRule decoder_settings[] = {
    {"attention.head_count_kv", "num_key_value_heads", VALUE_U32},
    {"attention.key_length", "head_dim", VALUE_U32},
    {"attention.value_length", "head_dim", VALUE_U32},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps", VALUE_F32},
    {0},
};
static const SettingRule expert_settings[] = {
    {"expert_count", "num_local_experts", VALUE_U32},
    {"expert_used_count", "num_experts_per_tok", VALUE_U32},
    {"expert_feed_forward_length", "moe_intermediate_size", VALUE_U32},
    {0},
};
static const SettingRule gemma_settings[] = {
    {"attention.sliding_window", "sliding_window", VALUE_U32},
    {"attn_logit_softcapping", "attn_logit_softcapping", VALUE_F32},
    {"final_logit_softcapping", "final_logit_softcapping", VALUE_F32},
    {0},
};
static const SettingRule bert_settings[] = {
    {"attention.layer_norm_epsilon", "layer_norm_eps", VALUE_F32},
    {"attention.causal", "is_decoder", VALUE_BOOL},
    {0},
};

#define SIZES(width, feed_forward, layers, heads, vocabulary, positions)                               \
    "'hidden_size': " #width ", 'intermediate_size': " #feed_forward ", 'num_hidden_layers': " #layers \
    ", 'num_attention_heads': " #heads ", 'vocab_size': " #vocabulary ", 'max_position_embeddings': " #positions
#define SILU "'hidden_act': ['silu', 'swish']"
#define NO_BIASES "'attention_bias': [false], 'mlp_bias': [false]"
#define QWEN_DEFAULTS "'rms_norm_eps': 1e-6, 'rope_theta': 1e4, 'use_sliding_window': false, 'sliding_window': 4096"
#define GEMMA_DEFAULTS                                                                               \
    "'num_key_value_heads': 4, 'head_dim': 256, 'rms_norm_eps': 1e-6, 'tie_word_embeddings': true, " \
    "'query_pre_attn_scalar': 256, 'sliding_window': 4096, 'bos_token_id': 2, 'eos_token_id': 1"
#define GEMMA_ALLOWED \
    "'hidden_activation': ['gelu_pytorch_tanh', 'gelu_new'], 'use_bidirectional_attention': [false], " NO_BIASES

static const Architecture architectures[] = {
    {
        "llama",
        "llama",
        .defaults = "{" SIZES(4096, 11008, 32, 32, 32000, 2048) ", 'rms_norm_eps': 1e-6, 'rope_theta': 1e4}",
        .allowed = "{" SILU ", 'rope_interleaved': [false]}",
        .modules = {tables, llama_norms, llama_attention, gated_mlp},
        .settings = {decoder_settings},
        .rope = ROPE_WITH_LLAMA3,
    },
    {
        "mistral",
        "llama",
        .defaults = "{" SIZES(
            4096, 14336, 32, 32, 32000,
            131072) ", 'num_key_value_heads': 8, 'rms_norm_eps': 1e-6, 'rope_theta': 1e4, 'sliding_window': 4096}",
        .allowed = "{" SILU ", " NO_BIASES "}",
        .modules = {tables, llama_norms, llama_attention, gated_mlp},
        .settings = {decoder_settings},
        .rope = ROPE_WITH_LLAMA3,
    },
    {
        "mixtral",
        "llama",
        .defaults = "{" SIZES(4096, 14336, 32, 32, 32000,
                              131072) ", 'num_key_value_heads': 8, 'rms_norm_eps': 1e-5, 'rope_theta': 1e6, "
                                      "'num_local_experts': 8, 'num_experts_per_tok': 2}",
        .allowed = "{" SILU ", " NO_BIASES "}",
        .modules = {tables, llama_norms, llama_attention, experts},
        .settings = {decoder_settings, expert_settings},
        .rope = ROPE_WITH_LLAMA3,
    },
    {
        "qwen2",
        "qwen2",
        .defaults = "{" SIZES(4096, 22016, 32, 32, 151936, 32768) ", 'num_key_value_heads': 32, " QWEN_DEFAULTS "}",
        .allowed = "{" SILU ", 'mlp_bias': [false]}",
        .modules = {tables, llama_norms, qwen2_attention, gated_mlp},
        .settings = {decoder_settings},
        .rope = ROPE_PLAIN,
    },
    {
        "qwen3",
        "qwen3",
        .defaults = "{" SIZES(4096, 22016, 32, 32, 151936,
                              32768) ", 'num_key_value_heads': 32, 'head_dim': 128, " QWEN_DEFAULTS "}",
        .allowed = "{" SILU ", " NO_BIASES "}",
        .modules = {tables, llama_norms, qwen3_attention, gated_mlp},
        .settings = {decoder_settings},
        .rope = ROPE_PLAIN,
    },
    {
        "qwen3_moe",
        "qwen3moe",
        .defaults = "{" SIZES(2048, 6144, 24, 32, 151936,
                              32768) ", 'num_key_value_heads': 4, 'moe_intermediate_size': 768, 'num_local_experts': "
                                     "128, 'num_experts_per_tok': 8, 'norm_topk_prob': false, " QWEN_DEFAULTS "}",
        .aliases = "{'num_local_experts': 'num_experts'}",
        .allowed =
            "{" SILU ", " NO_BIASES ", 'norm_topk_prob': [true], 'decoder_sparse_step': [1], 'mlp_only_layers': [[]]}",
        .modules = {tables, llama_norms, qwen3_attention, experts},
        .settings = {decoder_settings, expert_settings},
        .rope = ROPE_PLAIN,
    },
    {
        "gemma2",
        "gemma2",
        .defaults = "{" SIZES(2304, 9216, 26, 8, 256000,
                              8192) ", " GEMMA_DEFAULTS ", 'rope_theta': 1e4, 'sliding_window_pattern': 2, "
                                    "'attn_logit_softcapping': 50, 'final_logit_softcapping': 30}",
        .allowed = "{" GEMMA_ALLOWED "}",
        .modules = {tables, gemma_norms, gemma2_attention, gated_mlp},
        .settings = {decoder_settings, gemma_settings},
        .rope = ROPE_PLAIN,
        .always_tied = true,
        .has_sliding_layers = true,
        .wide_scale_layers = 46,
    },
    {
        "gemma3_text",
        "gemma3",
        .defaults = "{" SIZES(2304, 9216, 26, 8, 262208,
                              131072) ", " GEMMA_DEFAULTS
                                      ", 'rope_theta': 1e6, 'rope_local_base_freq': 1e4, 'sliding_window_pattern': 6}",
        .aliases = "{'sliding_window_pattern': '_sliding_window_pattern'}",
        .allowed = "{" GEMMA_ALLOWED ", 'attn_logit_softcapping': []}",
        .modules = {tables, gemma_norms, gemma3_attention, gated_mlp},
        .settings = {decoder_settings, gemma_settings},
        .rope = ROPE_BY_LAYER_TYPE,
        .has_sliding_layers = true,
        .wide_scale_layers = 62,
    },
    {
        "phi3",
        "phi3",
        .defaults =
            "{" SIZES(3072, 8192, 32, 32, 32064,
                      4096) ", 'rms_norm_eps': 1e-5, 'rope_theta': 1e4, 'original_max_position_embeddings': 4096}",
        .allowed = "{" SILU "}",
        .modules = {tables, llama_norms, phi3_layers},
        .settings = {decoder_settings},
        .rope = ROPE_WITH_LONGROPE,
    },
    {
        "gpt2",
        "gpt2",
        .defaults = "{" SIZES(768, null, 12, 12, 50257, 1024) ", 'layer_norm_eps': 1e-5, 'tie_word_embeddings': true, "
                                                              "'bos_token_id': 50256, 'eos_token_id': 50256}",
        .aliases = "{'hidden_size': 'n_embd', 'intermediate_size': 'n_inner', 'num_hidden_layers': 'n_layer', "
                   "'num_attention_heads': 'n_head', 'max_position_embeddings': 'n_positions', 'layer_norm_eps': "
                   "'layer_norm_epsilon'}",
        .allowed = "{'activation_function': ['gelu_new', 'gelu_pytorch_tanh', 'gelu_fast'], 'scale_attn_weights': "
                   "[true], 'scale_attn_by_inverse_layer_idx': [false], 'add_cross_attention': [false]}",
        .modules = {gpt2_modules},
        .settings = {(const SettingRule[]){{"attention.layer_norm_epsilon", "layer_norm_eps", VALUE_F32}, {0}}},
        .ignored = "h.*.attn.bias|h.*.attn.masked_bias",
    },
    {
        "bert",
        "bert",
        .defaults = "{" SIZES(768, 3072, 12, 12, 30522,
                              512) ", 'layer_norm_eps': 1e-12, 'type_vocab_size': 2, 'is_decoder': false}",
        .allowed = "{'hidden_act': ['gelu', 'gelu_new', 'gelu_pytorch_tanh'], 'position_embedding_type': ['absolute'], "
                   "'is_decoder': [false]}",
        .modules = {bert_modules},
        .settings = {bert_settings},
        .ignored = "embeddings.position_ids|pooler.*|cls.predictions.*|cls.seq_relationship.*",
    },
};

const Architecture *architecture_list(size_t *count) {
    *count = COUNT_OF(architectures);
    return architectures;
}

// The parts that architectures are put together from.
#pragma once

#include "import/architecture.h"

extern const ModuleRule tables[], llama_norms[], gemma_norms[], gemma4_norms[], qwen35_norms[], gpt_oss_norms[],
    llama_attention[], qwen2_attention[], qwen3_attention[], gemma2_attention[], gemma3_attention[],
    gpt_oss_attention[], gated_mlp[], experts[], phi3_layers[], gpt2_modules[], bert_modules[], qwen35_mixers[],
    prediction_layers[], shared_expert[], shared_expert_gate[], gemma4_parts[], gpt_oss_experts[], latent_attention[],
    routing_bias[];

extern const Variation qwen35_variation, qwen3_vl_variation, gemma4_variation, deepseek_variation;

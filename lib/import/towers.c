// The vision towers that can be converted to llama.cpp's projector files.
#include "import/settings.h"

#include "base/numbers.h"

#include <math.h>

#define BLOCK "v.blk.{L}."
#define SIGLIP(name) "vision_tower.vision_model." name "|vision_tower." name
#define ENCODER(name) SIGLIP("encoder.layers.{L}." name)

static const ModuleRule gemma3_modules[] = {
    {SIGLIP("embeddings.patch_embedding"), "v.patch_embd", SIZE_HIDDEN, SIZE_PATCH_VALUES, ALWAYS, FIRST_FRAME,
     .any_shape = true},
    {SIGLIP("embeddings.position_embedding"), "v.position_embd", SIZE_POSITIONS, SIZE_HIDDEN},
    {ENCODER("layer_norm1"), BLOCK "ln1", SIZE_HIDDEN, .bias = ALWAYS},
    {ENCODER("layer_norm2"), BLOCK "ln2", SIZE_HIDDEN, .bias = ALWAYS},
    {ENCODER("self_attn.q_proj"), BLOCK "attn_q", SIZE_HIDDEN, SIZE_HIDDEN, ALWAYS},
    {ENCODER("self_attn.k_proj"), BLOCK "attn_k", SIZE_HIDDEN, SIZE_HIDDEN, ALWAYS},
    {ENCODER("self_attn.v_proj"), BLOCK "attn_v", SIZE_HIDDEN, SIZE_HIDDEN, ALWAYS},
    {ENCODER("self_attn.out_proj"), BLOCK "attn_out", SIZE_HIDDEN, SIZE_HIDDEN, ALWAYS},
    {ENCODER("mlp.fc1"), BLOCK "ffn_up", SIZE_FEED_FORWARD, SIZE_HIDDEN, ALWAYS},
    {ENCODER("mlp.fc2"), BLOCK "ffn_down", SIZE_HIDDEN, SIZE_FEED_FORWARD, ALWAYS},
    {SIGLIP("post_layernorm"), "v.post_ln", SIZE_HIDDEN, .bias = ALWAYS},
    {"multi_modal_projector.mm_soft_emb_norm", "mm.soft_emb_norm", SIZE_HIDDEN, .transform = PLUS_ONE},
    {"multi_modal_projector.mm_input_projection_weight", "mm.input_projection.weight", SIZE_HIDDEN, SIZE_PROJECTION,
     .whole_name = true},
    {0},
};

#define VISUAL "visual.blocks.{L}."
#define DEEPSTACK(source, target) "visual.deepstack.{L}." source, "v.deepstack.{L}." target

static const ModuleRule qwen3_vl_modules[] = {
    {"visual.patch_embed.proj", "v.patch_embd", SIZE_HIDDEN, SIZE_PATCH_VALUES, ALWAYS, FIRST_FRAME, .any_shape = true},
    {"visual.patch_embed.proj.weight", "v.patch_embd.weight.1", SIZE_HIDDEN, SIZE_PATCH_VALUES, NULL, SECOND_FRAME,
     .whole_name = true, .any_shape = true},
    {"visual.pos_embed", "v.position_embd", SIZE_POSITIONS, SIZE_HIDDEN},
    {VISUAL "norm1", BLOCK "ln1", SIZE_HIDDEN, .bias = ALWAYS},
    {VISUAL "norm2", BLOCK "ln2", SIZE_HIDDEN, .bias = ALWAYS},
    {VISUAL "attn.qkv", BLOCK "attn_qkv", SIZE_FUSED_QKV, SIZE_HIDDEN, ALWAYS},
    {VISUAL "attn.proj", BLOCK "attn_out", SIZE_HIDDEN, SIZE_HIDDEN, ALWAYS},
    {VISUAL "mlp.linear_fc1", BLOCK "ffn_up", SIZE_FEED_FORWARD, SIZE_HIDDEN, ALWAYS},
    {VISUAL "mlp.linear_fc2", BLOCK "ffn_down", SIZE_HIDDEN, SIZE_FEED_FORWARD, ALWAYS},
    {"visual.merger.norm", "v.post_ln", SIZE_HIDDEN, .bias = ALWAYS},
    {"visual.merger.linear_fc1", "mm.0", SIZE_MERGED, SIZE_MERGED, ALWAYS},
    {"visual.merger.linear_fc2", "mm.2", SIZE_PROJECTION, SIZE_MERGED, ALWAYS},
    {DEEPSTACK("norm", "norm"), SIZE_DEEPSTACK, .bias = ALWAYS},
    {DEEPSTACK("linear_fc1", "fc1"), SIZE_DEEPSTACK, SIZE_DEEPSTACK, ALWAYS},
    {DEEPSTACK("linear_fc2", "fc2"), SIZE_PROJECTION, SIZE_DEEPSTACK, ALWAYS},
    {0},
};

static const SettingRule tower_settings[] = {
    {"vision.block_count", "num_hidden_layers", VALUE_U32},
    {"vision.embedding_length", .size = SIZE_HIDDEN},
    {"vision.feed_forward_length", .size = SIZE_FEED_FORWARD},
    {"vision.attention.head_count", .size = SIZE_HEADS},
    {"vision.attention.layer_norm_epsilon", "layer_norm_eps", VALUE_F32},
    {"vision.patch_size", .size = SIZE_PATCH},
    {"vision.projection_dim", .size = SIZE_PROJECTION},
    {0},
};

static bool write_colours(const SourceFolder *folder, const cJSON *processor, const char *name, const char *key) {
    const cJSON *list = json_get(processor, name);
    float values[3];
    for (int i = 0; i < 3; i++)
        values[i] = list ? (float)cJSON_GetNumberValue(cJSON_IsArray(list) ? cJSON_GetArrayItem(list, i) : list) : 0.5F;
    if (!isfinite(values[0] + values[1] + values[2]))
        FAIL(folder->error, "the image processor's %s is not three numbers", name);
    return setting_put_list(folder, key, VALUE_F32, values, 3);
}

static bool write_common(const SourceFolder *folder, const Config *config, const char *projector) {
    const cJSON *own = NULL, *whole = NULL;
    TRY(source_json(folder, "preprocessor_config.json", &own) && source_json(folder, "processor_config.json", &whole));
    const cJSON *processor = json_get(whole, "image_processor") ? json_get(whole, "image_processor") : own;
    if (!json_get(processor, "image_mean"))
        TRY(notes_add(folder->notes, NOTE_WARNING, folder->error,
                      "no image processor states image_mean, so the usual 0.5 is used"));
    const double side = round(sqrt((double)config->sizes[SIZE_POSITIONS])) * (double)config->sizes[SIZE_PATCH];
    return setting_put_text(folder, "projector_type", projector) &&
           setting_put(folder, "vision.image_size", VALUE_U32, side) &&
           setting_put(folder, "has_vision_encoder", VALUE_BOOL, true) &&
           setting_put(folder, "use_gelu", VALUE_BOOL, true) &&
           write_colours(folder, processor, "image_mean", "vision.image_mean") &&
           write_colours(folder, processor, "image_std", "vision.image_std");
}

static bool read_gemma3(Arena *arena, Config *config, Error *error) {
    uint64_t *sizes = config->sizes, side = 0;
    TRY(config_read_size(arena, config, "patch_size", 1, &sizes[SIZE_PATCH], error) &&
        config_read_size(arena, config, "image_size", 1, &side, error));
    sizes[SIZE_PATCH_VALUES] = 3 * sizes[SIZE_PATCH] * sizes[SIZE_PATCH];
    sizes[SIZE_POSITIONS] = (side / sizes[SIZE_PATCH]) * (side / sizes[SIZE_PATCH]);
    sizes[SIZE_PROJECTION] = 2304;
    json_to_count(json_get(json_get(config->root, "text_config"), "hidden_size"), &sizes[SIZE_PROJECTION]);
    return true;
}

static bool write_gemma3(const SourceFolder *folder, const Config *config) {
    const double pooled =
        sqrt((double)config->sizes[SIZE_POSITIONS] / json_number(config->root, "mm_tokens_per_image", 256));
    return write_common(folder, config, "gemma3") &&
           setting_put(folder, "vision.projector.scale_factor", VALUE_U32, pooled);
}

static bool read_qwen3_vl(Arena *arena, Config *config, Error *error) {
    uint64_t *sizes = config->sizes;
    TRY(config_read_size(arena, config, "patch_size", 1, &sizes[SIZE_PATCH], error) &&
        config_read_size(arena, config, "out_hidden_size", 1, &sizes[SIZE_PROJECTION], error));
    sizes[SIZE_PATCH_VALUES] = 2 * 3 * sizes[SIZE_PATCH] * sizes[SIZE_PATCH];
    const cJSON *indexes = json_get(config->values, "deepstack_visual_indexes");
    JSON_EACH(index, indexes) {
        if (index->next && index->next->valuedouble <= index->valuedouble)
            FAIL(error, "deepstack_visual_indexes does not ascend");
    }
    sizes[SIZE_MERGED] = 4 * sizes[SIZE_HIDDEN];
    return true;
}

static void vary_qwen3_vl(const Config *config, uint64_t layer, uint64_t *sizes) {
    const cJSON *indexes = json_get(config->values, "deepstack_visual_indexes");
    JSON_EACH(index, indexes) { sizes[SIZE_DEEPSTACK] |= index->valuedouble == (double)layer ? sizes[SIZE_MERGED] : 0; }
}

static bool write_qwen3_vl(const SourceFolder *folder, const Config *config) {
    bool *deepstack = ARENA_NEW(folder->arena, bool, config->layers, folder->error);
    TRY(deepstack);
    for (uint64_t layer = 0, sizes[SIZE_COUNT]; layer < config->layers; layer++) {
        config_layer_sizes(config, layer, sizes);
        deepstack[layer] = sizes[SIZE_DEEPSTACK];
    }
    return write_common(folder, config, "qwen3vl_merger") &&
           setting_put(folder, "vision.spatial_merge_size", VALUE_U32, 2) &&
           setting_put_list(folder, "vision.is_deepstack_layers", VALUE_BOOL, deepstack, config->layers);
}

#define GELU "'hidden_act': ['gelu_pytorch_tanh', 'gelu_new']"
#define QWEN_TOWER(model_type, deepstack)                                                                       \
    {                                                                                                           \
        model_type, "clip",                                                                                     \
            .defaults = "{'num_hidden_layers': 27, 'hidden_size': 1152, 'intermediate_size': 4304, "            \
                        "'num_attention_heads': 16, 'patch_size': 16, "                                         \
                        "'out_hidden_size': 3584, 'max_position_embeddings': 2304, 'layer_norm_eps': 1e-6, "    \
                        "'deepstack_visual_indexes': " deepstack "}",                                           \
            .aliases = "{'num_hidden_layers': 'depth', 'num_attention_heads': 'num_heads', "                    \
                       "'max_position_embeddings': 'num_position_embeddings'}",                                 \
            .allowed = "{" GELU ", 'in_channels': [3], 'spatial_merge_size': [2], 'temporal_patch_size': [2]}", \
            .modules = {qwen3_vl_modules}, .settings = {tower_settings}, .variation = &qwen3_vl_tower           \
    }

static const Variation gemma3_tower = {read_gemma3, NULL, write_gemma3},
                       qwen3_vl_tower = {read_qwen3_vl, vary_qwen3_vl, write_qwen3_vl};

static const Architecture towers[] = {
    {
        "gemma3",
        "clip",
        .defaults = "{'num_hidden_layers': 12, 'hidden_size': 768, 'intermediate_size': 3072, 'num_attention_heads': "
                    "12, 'patch_size': 16, "
                    "'image_size': 224, 'layer_norm_eps': 1e-6}",
        .allowed = "{" GELU ", 'num_channels': [3]}",
        .modules = {gemma3_modules},
        .settings = {tower_settings},
        .ignored = "vision_tower.*head.*",
        .variation = &gemma3_tower,
    },
    QWEN_TOWER("qwen3_vl", "[8, 16, 24]"),
    QWEN_TOWER("qwen3_vl_moe", "[8, 16, 24]"),
    QWEN_TOWER("qwen3_5", "[]"),
    QWEN_TOWER("qwen3_5_moe", "[]"),
};

const Architecture *tower_list(size_t *count) {
    *count = COUNT_OF(towers);
    return towers;
}

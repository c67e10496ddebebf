// Reads config.json.
#include "import/config.h"

#include "base/numbers.h"

#define MAX_SIZE (1 << 24)

static cJSON *parse_table(Arena *arena, const char *table, Error *error) {
    const char *text = text_replace(arena, table ? table : "{}", "'", "\"", error);
    return text ? json_parse(arena, text, "a built-in table", error) : NULL;
}

bool config_refuse(Arena *arena, const char *name, const cJSON *value, Error *error) {
    FAIL(error, "%s is %s, which changes the model's output and which llama.cpp cannot follow", name,
         json_show(arena, value, error));
}

bool config_check_allowed(Arena *arena, const cJSON *settings, const char *allowed, Error *error) {
    const cJSON *table = parse_table(arena, allowed, error);
    TRY(table);
    JSON_EACH(choices, table) {
        const cJSON *value = json_get(settings, choices->string);
        bool found = !value;
        JSON_EACH(choice, choices) { found |= cJSON_Compare(choice, value, true); }
        TRY(found || config_refuse(arena, choices->string, value, error));
    }
    return true;
}

static bool find_architecture(const char *model_type, Config *config, Error *error) {
    size_t count = 0;
    const Architecture *list = (config->is_tower ? tower_list : architecture_list)(&count);
    for (config->architecture = list; config->architecture < list + count; config->architecture++)
        if (text_equals(config->architecture->model_type, model_type))
            return true;
    error_set(error, ERROR_FAILED, "the %smodel_type '%s' is not supported; the known ones are",
              config->is_tower ? "vision tower of the " : "", model_type);
    for (size_t i = 0; i < count; i++)
        error_append(error, " %s", list[i].model_type);
    return false;
}

// Lookups find the first member of a name, so what is added first takes precedence. An explicit null counts.
static bool add_member(cJSON *values, const char *name, const cJSON *value, Error *error) {
    if (value && !cJSON_AddItemToObject(values, name, cJSON_Duplicate(value, true)))
        FAIL(error, "out of memory");
    return true;
}

static bool add_members(cJSON *values, const cJSON *from, Error *error) {
    JSON_EACH(member, from) { TRY(add_member(values, member->string, member, error)); }
    return true;
}

static bool merge(Arena *arena, const cJSON *root, const cJSON *text_part, Config *config, Error *error) {
    const cJSON *aliases = parse_table(arena, config->architecture->aliases, error);
    const cJSON *defaults = parse_table(arena, config->architecture->defaults, error);
    TRY(aliases && defaults && (config->values = json_own(arena, cJSON_CreateObject(), error)));
    JSON_EACH(alias, aliases) {
        TRY(add_member(config->values, alias->string, json_get(text_part, alias->valuestring), error));
    }
    // Versions of transformers differ in which config decides the tie. A stored output layer is never lost by it.
    TRY(!json_flag(root, "tie_word_embeddings", false) ||
        add_member(config->values, "tie_word_embeddings", json_get(root, "tie_word_embeddings"), error));
    // The outer config of a multimodal model has sizes of its own, so only these come from there.
    static const char *const inherited[] = {"tie_word_embeddings", "quantization_config", "dtype",       "torch_dtype",
                                            "bos_token_id",        "eos_token_id",        "pad_token_id"};
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        TRY(json_get(text_part, inherited[i]) ||
            add_member(config->values, inherited[i], json_get(root, inherited[i]), error));
    return add_members(config->values, text_part, error) && add_members(config->values, defaults, error);
}

// A fallback is recorded for the settings to find.
bool config_read_size(Arena *arena, Config *config, const char *name, uint64_t fallback, uint64_t *size, Error *error) {
    const cJSON *value = json_get(config->values, name);
    *size = fallback;
    if (value && (!json_to_count(value, size) || (!*size && fallback) || *size > MAX_SIZE))
        FAIL(error, "%s is %s, not a whole number from 1 to %d", name, json_show(arena, value, error), MAX_SIZE);
    while (!value && cJSON_GetObjectItemCaseSensitive(config->values, name))
        cJSON_DeleteItemFromObjectCaseSensitive(config->values, name);
    if (!value && fallback && !cJSON_AddNumberToObject(config->values, name, (double)fallback))
        FAIL(error, "out of memory");
    return true;
}

static bool read_sizes(Arena *arena, Config *config, Error *error) {
    uint64_t *sizes = config->sizes;
    TRY(config_read_size(arena, config, "num_hidden_layers", 1, &config->layers, error) &&
        config_read_size(arena, config, "num_attention_heads", 1, &config->heads, error) &&
        config_read_size(arena, config, "num_key_value_heads", config->heads, &sizes[SIZE_KEY_HEADS], error) &&
        config_read_size(arena, config, "hidden_size", 1, &sizes[SIZE_HIDDEN], error) &&
        config_read_size(arena, config, "head_dim", sizes[SIZE_HIDDEN] / config->heads, &sizes[SIZE_HEAD], error) &&
        config_read_size(arena, config, "intermediate_size", 4 * sizes[SIZE_HIDDEN], &sizes[SIZE_FEED_FORWARD],
                         error) &&
        config_read_size(arena, config, "moe_intermediate_size", sizes[SIZE_FEED_FORWARD],
                         &sizes[SIZE_EXPERT_FEED_FORWARD], error) &&
        config_read_size(arena, config, "num_local_experts", 0, &sizes[SIZE_EXPERTS], error) &&
        config_read_size(arena, config, "vocab_size", 1, &sizes[SIZE_VOCABULARY], error) &&
        config_read_size(arena, config, "max_position_embeddings", 1, &sizes[SIZE_POSITIONS], error) &&
        config_read_size(arena, config, "type_vocab_size", 0, &sizes[SIZE_TOKEN_TYPES], error));
    sizes[SIZE_ONE] = 1;
    sizes[SIZE_HEADS] = config->heads;
    sizes[SIZE_QUERIES] = config->heads * sizes[SIZE_HEAD];
    sizes[SIZE_KEYS] = sizes[SIZE_VALUES] = sizes[SIZE_KEY_HEADS] * sizes[SIZE_HEAD];
    sizes[SIZE_FUSED_QKV] = sizes[SIZE_QUERIES] + 2 * sizes[SIZE_KEYS];
    sizes[SIZE_FUSED_GATE_UP] = 2 * sizes[SIZE_FEED_FORWARD];
    const Architecture *architecture = config->architecture;
    if (architecture->has_sliding_layers)
        TRY(config_read_period(arena, config, "sliding_attention", "sliding_window_pattern", error));
    return !architecture->variation || !architecture->variation->read ||
           architecture->variation->read(arena, config, error);
}

// llama.cpp can only give every Nth layer full attention.
bool config_read_period(Arena *arena, Config *config, const char *usual, const char *setting, Error *error) {
    const cJSON *types = json_get(config->values, "layer_types");
    uint64_t period = 0, layer = 0;
    JSON_EACH(type, types) {
        const bool full = !cJSON_IsString(type) || !text_equals(type->valuestring, usual);
        layer++;
        period = !period && full ? layer : period;
        if (full != (period && layer % period == 0))
            return config_refuse(arena, "layer_types", types, error);
    }
    config->period = period ? period : layer + 1;
    return types || config_read_size(arena, config, setting, 1, &config->period, error);
}

void config_layer_sizes(const Config *config, uint64_t layer, uint64_t sizes[SIZE_COUNT]) {
    const Variation *variation = config->architecture->variation;
    memcpy(sizes, config->sizes, sizeof config->sizes);
    if (variation && variation->vary)
        variation->vary(config, layer, sizes);
}

bool config_read(const SourceFolder *folder, bool of_tower, Config *config) {
    const cJSON *root = NULL;
    TRY(source_json(folder, "config.json", &root));
    if (!cJSON_IsObject(root))
        FAIL(folder->error, "%s: %s", folder->path,
             source_has(folder, "adapter_config.json") ? "is a LoRA adapter, not a whole model"
                                                       : "is a folder without a model's config.json");
    const cJSON *text_part = json_get(root, of_tower ? "vision_config" : "text_config");
    *config = (Config){.root = root, .multimodal = cJSON_IsObject(text_part), .is_tower = of_tower};
    if (of_tower && !config->multimodal)
        FAIL(folder->error, "%s: has no vision tower, so there is nothing for --mmproj", folder->path);
    text_part = config->multimodal ? text_part : root;
    if (!find_architecture(json_string(of_tower ? root : text_part, "model_type"), config, folder->error) ||
        !merge(folder->arena, root, text_part, config, folder->error) ||
        !config_check_allowed(folder->arena, config->values, config->architecture->allowed, folder->error) ||
        !read_sizes(folder->arena, config, folder->error))
        FAIL_WITHIN(folder->error, "%s", source_path(folder, "config.json"));
    return true;
}

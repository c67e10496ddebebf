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
    const Architecture *list = architecture_list(&count);
    for (config->architecture = list; config->architecture < list + count; config->architecture++)
        if (text_equals(config->architecture->model_type, model_type))
            return true;
    error_set(error, ERROR_FAILED, "the model_type '%s' is not supported; the known ones are", model_type);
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
    // The outer config of a multimodal model has sizes of its own, so only these come from there.
    static const char *const inherited[] = {"tie_word_embeddings", "quantization_config", "dtype",       "torch_dtype",
                                            "bos_token_id",        "eos_token_id",        "pad_token_id"};
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        TRY(json_get(text_part, inherited[i]) ||
            add_member(config->values, inherited[i], json_get(root, inherited[i]), error));
    return add_members(config->values, text_part, error) && add_members(config->values, defaults, error);
}

// A missing size takes the fallback, which is then recorded for the settings to find.
static bool read_size(Arena *arena, Config *config, const char *name, uint64_t fallback, uint64_t *size, Error *error) {
    const cJSON *value = json_get(config->values, name);
    *size = fallback;
    if (value && (!json_to_count(value, size) || !*size || *size > MAX_SIZE))
        FAIL(error, "%s is %s, not a whole number from 1 to %d", name, json_show(arena, value, error), MAX_SIZE);
    while (!value && cJSON_GetObjectItemCaseSensitive(config->values, name))
        cJSON_DeleteItemFromObjectCaseSensitive(config->values, name);
    if (!value && fallback && !cJSON_AddNumberToObject(config->values, name, (double)fallback))
        FAIL(error, "out of memory");
    return true;
}

static bool read_sizes(Arena *arena, Config *config, Error *error) {
    uint64_t *sizes = config->sizes, kv_heads = 0;
    TRY(read_size(arena, config, "num_hidden_layers", 1, &config->layers, error) &&
        read_size(arena, config, "num_attention_heads", 1, &config->heads, error) &&
        read_size(arena, config, "num_key_value_heads", config->heads, &kv_heads, error) &&
        read_size(arena, config, "hidden_size", 1, &sizes[SIZE_HIDDEN], error) &&
        read_size(arena, config, "head_dim", sizes[SIZE_HIDDEN] / config->heads, &sizes[SIZE_HEAD], error) &&
        read_size(arena, config, "intermediate_size", 4 * sizes[SIZE_HIDDEN], &sizes[SIZE_FEED_FORWARD], error) &&
        read_size(arena, config, "moe_intermediate_size", sizes[SIZE_FEED_FORWARD], &sizes[SIZE_EXPERT_FEED_FORWARD],
                  error) &&
        read_size(arena, config, "num_local_experts", 0, &sizes[SIZE_EXPERTS], error) &&
        read_size(arena, config, "vocab_size", 1, &sizes[SIZE_VOCABULARY], error) &&
        read_size(arena, config, "max_position_embeddings", 1, &sizes[SIZE_POSITIONS], error) &&
        read_size(arena, config, "type_vocab_size", 0, &sizes[SIZE_TOKEN_TYPES], error));
    sizes[SIZE_QUERIES] = config->heads * sizes[SIZE_HEAD];
    sizes[SIZE_KEYS] = kv_heads * sizes[SIZE_HEAD];
    sizes[SIZE_FUSED_QKV] = sizes[SIZE_QUERIES] + 2 * sizes[SIZE_KEYS];
    sizes[SIZE_FUSED_GATE_UP] = 2 * sizes[SIZE_FEED_FORWARD];
    return true;
}

bool config_read(const SourceFolder *folder, Config *config) {
    const cJSON *root = NULL;
    TRY(source_json(folder, "config.json", &root));
    if (!cJSON_IsObject(root))
        FAIL(folder->error, "%s: %s", folder->path,
             source_has(folder, "adapter_config.json") ? "is a LoRA adapter, not a whole model"
                                                       : "is a folder without a model's config.json");
    const cJSON *text_part = json_get(root, "text_config");
    *config = (Config){.multimodal = cJSON_IsObject(text_part)};
    text_part = config->multimodal ? text_part : root;
    if (!find_architecture(json_string(text_part, "model_type"), config, folder->error) ||
        !merge(folder->arena, root, text_part, config, folder->error) ||
        !config_check_allowed(folder->arena, config->values, config->architecture->allowed, folder->error) ||
        !read_sizes(folder->arena, config, folder->error))
        FAIL_WITHIN(folder->error, "%s", source_path(folder, "config.json"));
    return true;
}

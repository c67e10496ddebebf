// Reads PEFT's adapter_config.json.
#include "lora/peft_config.h"

#include <math.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

// Those that are followed here, that show in the tensors themselves, or that only matter in training.
#define KNOWN_OPTIONS                                                                                                  \
    "peft_type|peft_version|task_type|base_model_name_or_path|revision|auto_mapping|inference_mode|r|lora_alpha|lora_" \
    "dropout|"                                                                                                         \
    "target_modules|target_parameters|exclude_modules|layers_to_transform|layers_pattern|fan_in_fan_out|bias|lora_"    \
    "bias|use_rslora|use_dora|"                                                                                        \
    "rank_pattern|alpha_pattern|modules_to_save|ensure_weight_tying|init_lora_weights|eva_config|megatron_core|"       \
    "qalora_group_size|runtime_config"

static bool is_set(const cJSON *value) {
    return cJSON_IsTrue(value) || value->child || (cJSON_IsNumber(value) && value->valuedouble != 0) ||
           (cJSON_IsString(value) && *value->valuestring);
}

const cJSON *peft_config_read(const SourceFolder *folder) {
    const cJSON *config = NULL;
    const char *path = source_path(folder, "adapter_config.json");
    TRY(path && source_json(folder, "adapter_config.json", &config));
    if (!cJSON_IsObject(config))
        FAIL(folder->error, "%s: is a folder without an adapter_config.json", folder->path);
    if (!text_equals(json_string(config, "peft_type"), "LORA"))
        FAIL(folder->error, "%s: the PEFT method '%s' is not supported, only LORA", path,
             json_string(config, "peft_type"));
    if (*json_string(config, "init_lora_weights") &&
        !text_matches_any(json_string(config, "init_lora_weights"), "gaussian|eva|orthogonal"))
        FAIL(folder->error,
             "%s: init_lora_weights '%s' changed the base model; save the adapter with "
             "path_initial_model_for_weight_conversion",
             path, json_string(config, "init_lora_weights"));
    JSON_EACH(option, config) {
        if (is_set(option) && text_matches_any(option->string, "*invocation_*"))
            FAIL(folder->error, "%s: the adapter is only active after an invocation string, which is not supported",
                 path);
        if (is_set(option) && !text_matches_any(option->string, KNOWN_OPTIONS))
            FAIL(folder->error, "%s: the option %s is not supported, and may change the result", path, option->string);
    }
    return config;
}

bool peft_config_lists(const cJSON *config, const char *list, const char *path) {
    const cJSON *entries = json_get(config, list);
    JSON_EACH(entry, entries) {
        const char *end = cJSON_IsString(entry) ? entry->valuestring : "?";
        if (text_equals(path, end) || (text_ends_with(path, end) && path[strlen(path) - strlen(end) - 1] == '.'))
            return true;
    }
    return false;
}

// A key is a regular expression for the end of the path, whole or after a dot.
static bool pattern_matches(const SourceFolder *folder, const char *key, const char *path, bool *matches) {
    const char *text = arena_format(folder->arena, folder->error, "(.*\\.)?(%s)$", key);
    TRY(text);
    int code = 0;
    PCRE2_SIZE offset = 0;
    pcre2_code *pattern = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, PCRE2_ANCHORED, &code, &offset, NULL);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    const int result = pcre2_match(pattern, (PCRE2_SPTR)path, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL);
    pcre2_match_data_free(match);
    pcre2_code_free(pattern);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        FAIL(folder->error, "the alpha_pattern '%s' is not a usable regular expression", key);
    *matches = result >= 0;
    return true;
}

bool peft_config_scale(const SourceFolder *folder, const cJSON *config, const char *path, uint64_t rank, float *scale) {
    double alpha = json_get(config, "lora_alpha") ? cJSON_GetNumberValue(json_get(config, "lora_alpha")) : 8;
    const cJSON *patterns = json_get(config, "alpha_pattern");
    JSON_EACH(pattern, patterns) {
        bool matches = false;
        TRY(pattern_matches(folder, pattern->string ? pattern->string : "(", path, &matches));
        if (matches) {
            alpha = cJSON_GetNumberValue(pattern);
            break;
        }
    }
    *scale = (float)(alpha / (json_flag(config, "use_rslora", false) ? sqrt((double)rank) : (double)rank));
    return true;
}

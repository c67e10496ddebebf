// The ids of the tokens with a role, and whether text gets them by default.
#include "tokenizer/tokens.h"

#include "base/numbers.h"

typedef struct {
    const SourceFolder *folder;
    const Vocabulary *vocabulary;
    const cJSON *named[2]; // tokenizer_config.json and special_tokens_map.json
    const cJSON *model_config;
} Sources;

static int64_t valid_id(const Sources *sources, const cJSON *number) {
    uint64_t id = 0;
    return json_to_count(number, &id) && id < sources->vocabulary->tokens.count ? (int64_t)id : -1;
}

// By text from the tokenizer's files, or else by number from the model's config.
static int64_t find_role(const Sources *sources, const char *text_key, const char *id_key) {
    for (size_t i = 0; i < COUNT_OF(sources->named); i++) {
        const cJSON *token = json_get(sources->named[i], text_key);
        const int64_t id = vocabulary_find(sources->vocabulary,
                                           cJSON_IsString(token) ? token->valuestring : json_string(token, "content"));
        if (id >= 0)
            return id;
    }
    const cJSON *number = json_get(sources->model_config, id_key);
    return valid_id(sources, cJSON_IsArray(number) ? number->child : number);
}

static bool put(const Sources *sources, const char *key, ValueType type, int64_t number) {
    const SourceFolder *folder = sources->folder;
    return number < 0 ||
           metadata_set_number(folder->arena, &folder->model->metadata, key, type, (uint64_t)number, folder->error);
}

// The template for a single text, as a list of pieces.
static const cJSON *find_template(const cJSON *processor) {
    const cJSON *steps = json_get(processor, "processors");
    JSON_EACH(step, steps) { processor = json_get(step, "single") ? step : processor; }
    return json_get(processor, "single");
}

static int64_t template_token(const Sources *sources, const cJSON *piece) {
    return vocabulary_find(sources->vocabulary, json_string(json_get(piece, "SpecialToken"), "id"));
}

// llama.cpp stops at the end token, at two more that metadata names, and at these by their text.
static bool write_end_tokens(const Sources *sources, int64_t end) {
    static const char *const keys[] = {"tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};
    const SourceFolder *folder = sources->folder;
    const cJSON *generation = NULL;
    TRY(source_json(folder, "generation_config.json", &generation));
    const cJSON *ids =
        json_get(json_get(generation, "eos_token_id") ? generation : sources->model_config, "eos_token_id");
    size_t used = 0;
    for (const cJSON *item = cJSON_IsArray(ids) ? ids->child : ids; item; item = item == ids ? NULL : item->next) {
        const int64_t id = valid_id(sources, item);
        const char *text = id < 0 ? "" : sources->vocabulary->tokens.items[id].text;
        if (id < 0 || id == end ||
            text_matches_any(text, "<?eot_id?>|<?eom_id?>|<?im_end?>|<?end?>|<?endoftext?>|<end_of_turn>"))
            continue;
        TRY(used < COUNT_OF(keys) ? put(sources, keys[used++], VALUE_U32, id)
                                  : notes_add(folder->notes, NOTE_WARNING, folder->error,
                                              "GGUF has no place for one more end token, %s", text));
    }
    return true;
}

// WordPiece texts are framed by the class token and the separator.
static bool write_frame(const Sources *sources) {
    const Vocabulary *vocabulary = sources->vocabulary;
    const bool wordpiece = vocabulary->family == FAMILY_WORDPIECE;
    const cJSON *template = find_template(json_get(vocabulary->settings, "post_processor"));
    const int64_t first = template_token(sources, cJSON_GetArrayItem(template, 0));
    const int64_t last = template_token(sources, cJSON_GetArrayItem(template, cJSON_GetArraySize(template) - 1));
    // tokenizer.json is what transformers runs. Without it, the config decides.
    const bool by_config = !vocabulary->settings || vocabulary->family == FAMILY_SENTENCEPIECE;
    const cJSON *config = by_config ? sources->named[0] : NULL;
    const bool adds_start = wordpiece || json_flag(config, "add_bos_token", first >= 0 || !vocabulary->settings);
    const bool adds_end = json_flag(config, "add_eos_token", last >= 0);
    const int64_t start =
        first >= 0 ? first : find_role(sources, wordpiece ? "cls_token" : "bos_token", "bos_token_id");
    const int64_t separator = wordpiece && last >= 0 ? last : find_role(sources, "sep_token", "sep_token_id");
    const int64_t end = wordpiece ? separator : last >= 0 ? last : find_role(sources, "eos_token", "eos_token_id");
    return put(sources, "tokenizer.ggml.bos_token_id", VALUE_U32, start) &&
           put(sources, "tokenizer.ggml.eos_token_id", VALUE_U32, end) &&
           put(sources, "tokenizer.ggml.seperator_token_id", VALUE_U32, separator) && // sic
           put(sources, "tokenizer.ggml.add_bos_token", VALUE_BOOL, adds_start && start >= 0) &&
           put(sources, wordpiece ? "tokenizer.ggml.add_sep_token" : "tokenizer.ggml.add_eos_token", VALUE_BOOL,
               wordpiece || adds_end) &&
           write_end_tokens(sources, end);
}

// llama.cpp drops the spaces after special tokens, as Phi-3's tokenizer does, exactly when the model's name says
// Phi-3. It then fails to load a vocabulary without these four tokens. So the name is made to agree with the tokenizer.
static bool fit_name_to_stripping(const Sources *sources) {
    static const char *const needed[] = {"<unk>", "<s>", "</s>", "<|endoftext|>"};
    const SourceFolder *folder = sources->folder;
    const cJSON *added = json_get(sources->vocabulary->settings, "added_tokens");
    added = added ? added : json_get(sources->named[0], "added_tokens_decoder");
    bool strips = false;
    JSON_EACH(token, added) {
        strips |= json_flag(token, "rstrip", false) && text_equals(json_string(token, "content"), "<|end|>");
    }
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        strips &= vocabulary_find(sources->vocabulary, needed[i]) >= 0;
    const char *name = metadata_string(&folder->model->metadata, KEY_NAME, "");
    const char *mention = strcasestr(name, "phi3") ? strcasestr(name, "phi3") : strcasestr(name, "phi-3");
    if (strips == (mention != NULL))
        return true;
    name = strips ? arena_format(folder->arena, folder->error, "%s (Phi-3)", name)
                  : arena_format(folder->arena, folder->error, "%.*s %s", (int)(mention - name) + 3, name,
                                 strchr(mention, '3'));
    return name && metadata_set_string(folder->arena, &folder->model->metadata, KEY_NAME, name, folder->error);
}

bool special_tokens_write(const SourceFolder *folder, const Vocabulary *vocabulary, const cJSON *tokenizer_config,
                          const cJSON *model_config) {
    Sources sources = {folder, vocabulary, {tokenizer_config}, model_config};
    TRY(source_json(folder, "special_tokens_map.json", &sources.named[1]));
    int64_t unknown = find_role(&sources, "unk_token", "unk_token_id");
    if (unknown < 0)
        unknown = vocabulary_find(vocabulary, json_string(json_get(vocabulary->settings, "model"), "unk_token"));
    return write_frame(&sources) && fit_name_to_stripping(&sources) &&
           put(&sources, "tokenizer.ggml.unknown_token_id", VALUE_U32, unknown) &&
           put(&sources, "tokenizer.ggml.padding_token_id", VALUE_U32,
               find_role(&sources, "pad_token", "pad_token_id")) &&
           put(&sources, "tokenizer.ggml.mask_token_id", VALUE_U32, find_role(&sources, "mask_token", "mask_token_id"));
}

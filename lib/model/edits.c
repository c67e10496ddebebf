// Applies changes to metadata.
#include "model/edits.h"

#include "base/input_file.h"
#include "base/numbers.h"
#include "base/text.h"
#include "gguf/value_text.h"
#include "model/shards.h"

#include <cJSON.h>
#include <fnmatch.h>

#define MAX_VALUE_FILE_BYTES (256 * MIB)

// The types that llama.cpp insists on for the keys that people most often add.
static const struct {
    const char *pattern;
    ValueType type;
} known_keys[] = {
    {"tokenizer.ggml.*_token_id", VALUE_U32},
    {"tokenizer.ggml.add_*", VALUE_BOOL},
    {"tokenizer.chat_template*", VALUE_STRING},
    {KEY_ALIGNMENT, VALUE_U32},
    {KEY_FILE_TYPE, VALUE_U32},
    {KEY_NAME, VALUE_STRING},
    {"general.version", VALUE_STRING},
    {"*.context_length", VALUE_U32},
    {"*.rope.freq_base", VALUE_F32},
    {"*.rope.scaling.factor", VALUE_F32},
    {"*.rope.scaling.original_context_length", VALUE_U32},
};

static bool check_key(const char *key, Error *error) {
    if (!*key || strlen(key) > UINT16_MAX)
        FAIL_USAGE(error, "a key must have 1 to %d bytes", UINT16_MAX);
    if (is_shard_key(key))
        FAIL_USAGE(error, "%s ties shards together and cannot be changed", key);
    return true;
}

// A new key without a stated type is a string, unless its value could be taken for something else.
static bool choose_type(const char *key, const Value *existing, const char *text, Value *form, Error *error) {
    if (existing) {
        *form = *existing;
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(known_keys); i++) {
        *form = (Value){known_keys[i].type};
        if (fnmatch(known_keys[i].pattern, key, 0) == 0)
            return true;
    }
    *form = (Value){VALUE_STRING};
    if (value_text_is_ambiguous(text))
        FAIL_USAGE(error, "a new key needs its type before the value, such as u32:, f32:, bool:, str: or str[]:");
    return true;
}

// Line ends become LF, as in Jinja. A tokenizer_config.json stands for the chat template in it.
static const char *read_value_file(Arena *arena, const char *key, const char *path, Error *error) {
    char *text = input_read_text(arena, path, MAX_VALUE_FILE_BYTES, error);
    TRY(text);
    text_without_returns(text);
    cJSON *config = text_starts_with(key, "tokenizer.chat_template") ? cJSON_Parse(text) : NULL;
    const char *template = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(config, "chat_template"));
    if (template)
        memcpy(text, template, strlen(template) + 1);
    const bool usable = template || !cJSON_IsObject(config);
    cJSON_Delete(config);
    if (!usable)
        FAIL(error, "%s: is JSON, but has no single \"chat_template\" in it", path);
    return text;
}

static bool set_key(Arena *arena, Metadata *metadata, const char *key, const char *text, bool from_file, Error *error) {
    const MetadataEntry *entry = metadata_find(metadata, key);
    const Value *existing = entry ? &entry->value : NULL;
    const char *type_name = text;
    text = value_skip_type(text);
    const bool typed = text != type_name;
    if (from_file)
        TRY(text = read_value_file(arena, key, text, error));
    Value value;
    if (typed)
        value = value_stated_form(type_name, existing, text);
    else
        TRY(choose_type(key, existing, text, &value, error));
    return value_parse(arena, text, &value, error) && metadata_set(arena, metadata, key, value, error);
}

static bool rename_key(Metadata *metadata, const char *key, const char *new_key, Error *error) {
    MetadataEntry *entry = metadata_find(metadata, key);
    TRY(check_key(new_key, error));
    if (!entry)
        FAIL(error, "there is no such key to rename");
    if (metadata_find(metadata, new_key))
        FAIL(error, "%s already exists; delete it first", new_key);
    entry->key = new_key;
    return true;
}

bool metadata_edit(Arena *arena, Metadata *metadata, Edit edit, Notes *notes, Error *error) {
    char *rest = arena_copy(arena, edit.text, strlen(edit.text), error);
    TRY(rest);
    const char *key = text_trim(strsep(&rest, edit.kind == EDIT_DELETE ? "" : "="));
    TRY(check_key(key, error));
    if (edit.kind == EDIT_DELETE)
        return metadata_remove(metadata, key) ||
               notes_add(notes, NOTE_WARNING, error, "there is no key %s to delete", key);
    if (!rest)
        FAIL_USAGE(error, "'%s' needs an '=' after the key", edit.text);
    if (!(edit.kind == EDIT_RENAME ? rename_key(metadata, key, text_trim(rest), error)
                                   : set_key(arena, metadata, key, rest, edit.kind == EDIT_SET_FILE, error)))
        FAIL_WITHIN(error, "%s", key);
    return true;
}

const char *edit_input_path(Edit edit) {
    const char *equals = strchr(edit.text, '=');
    return edit.kind == EDIT_SET_FILE && equals ? value_skip_type(equals + 1) : NULL;
}

// Applies changes to metadata.
#include "model/edits.h"

#include "base/text.h"
#include "gguf/value_text.h"
#include "model/shards.h"

static bool check_editable(const char *key, Error *error) {
    if (is_shard_key(key))
        FAIL_USAGE(error, "%s ties shards together and cannot be changed", key);
    return true;
}

bool metadata_apply_override(Arena *arena, Metadata *metadata, const char *text, Error *error) {
    char *rest = arena_copy(arena, text, strlen(text), error);
    TRY(rest);
    const char *key = text_trim(strsep(&rest, "="));
    char *type_name = strsep(&rest, ":");
    const MetadataEntry *existing = metadata_find(metadata, key);
    ValueType type = VALUE_STRING;
    if (!*key || !rest || !value_type_from_name(text_trim(type_name), existing ? &existing->value : NULL, rest, &type))
        FAIL_USAGE(error, "the override '%s' is not KEY=TYPE:VALUE with a TYPE of int, float, bool or str", text);
    Value value;
    if (!value_parse(arena, type, rest, &value, error))
        FAIL_WITHIN(error, "%s", key);
    return check_editable(key, error) && metadata_set(arena, metadata, key, value, error);
}

// The names and keys that tie the shards of a set together.
#include "model/shards.h"

#include "base/numbers.h"
#include "base/text.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#define KEY_INDEX "split.no"
#define KEY_COUNT "split.count"
#define KEY_TENSORS "split.tensors.count"
#define KEY_SET_ID "split.set_id"
static const char *const shard_keys[] = {KEY_INDEX, KEY_COUNT, KEY_TENSORS, KEY_SET_ID};

ShardKeys shard_keys_read(const Metadata *metadata) {
    // llama.cpp's tools pass our id on to their own first shard as an unknown key, but put their keys after it.
    const MetadataEntry *id = metadata_find(metadata, KEY_SET_ID), *index = metadata_find(metadata, KEY_INDEX);
    return (ShardKeys){
        .index = metadata_number(metadata, KEY_INDEX, 0),
        .count = metadata_number(metadata, KEY_COUNT, 0),
        .total_tensors = metadata_number(metadata, KEY_TENSORS, 0),
        .set_id = id && index && id > index ? metadata_string(metadata, KEY_SET_ID, "") : "",
    };
}

void shard_keys_remove(Metadata *metadata) {
    for (size_t i = 0; i < COUNT_OF(shard_keys); i++)
        metadata_remove(metadata, shard_keys[i]);
}

bool is_shard_key(const char *key) {
    for (size_t i = 0; i < COUNT_OF(shard_keys); i++)
        if (text_equals(key, shard_keys[i]))
            return true;
    return false;
}

bool shard_keys_append(Arena *arena, Metadata *metadata, ShardKeys keys, Error *error) {
    return metadata_set_number(arena, metadata, KEY_INDEX, VALUE_U16, keys.index, error) &&
           metadata_set_number(arena, metadata, KEY_COUNT, VALUE_U16, keys.count, error) &&
           metadata_set_number(arena, metadata, KEY_TENSORS, VALUE_I32, keys.total_tensors, error) &&
           metadata_set_string(arena, metadata, KEY_SET_ID, keys.set_id, error);
}

const char *shard_path(Arena *arena, const char *prefix, uint64_t index, uint64_t count, Error *error) {
    return arena_format(arena, error, "%s-%05" PRIu64 "-of-%05" PRIu64 ".gguf", prefix, index + 1, count);
}

bool shard_path_parse(const char *path, size_t *prefix_length, uint64_t *index, uint64_t *count) {
    TRY(fnmatch("*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].gguf", path, 0) == 0);
    *prefix_length = strlen(path) - strlen("-00001-of-00001.gguf");
    *index = strtoull(path + *prefix_length + strlen("-"), NULL, 10) - 1;
    *count = strtoull(path + *prefix_length + strlen("-00001-of-"), NULL, 10);
    return *index < *count;
}

static bool is_later_shard(const char *path, const char *before) {
    size_t length = 0, before_length = 0;
    uint64_t index = 0, count = 0, before_index = 0, before_count = 0;
    return shard_path_parse(path, &length, &index, &count) &&
           shard_path_parse(before, &before_length, &before_index, &before_count) && length == before_length &&
           memcmp(path, before, length) == 0 && count == before_count && index > before_index;
}

void shard_paths_collapse(StringList *paths) {
    size_t kept = 0;
    for (size_t i = 0; i < paths->count; i++)
        if (!kept || !is_later_shard(paths->items[i], paths->items[kept - 1]))
            paths->items[kept++] = paths->items[i];
    paths->count = kept;
}

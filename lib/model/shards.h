// The names and keys that tie the shards of a set together.
#pragma once

#include "base/text.h"
#include "gguf/metadata.h"

#define MAX_SHARDS 65535

// The first half tells what kind of result the set is, and the second which run's it is.
enum { SET_ID_LENGTH = 32, SET_KIND_LENGTH = 16 };

typedef struct {
    uint64_t index, count; // a count of 0 or 1 means a whole model
    uint64_t total_tensors;
    const char *set_id; // empty for other tools' shards
} ShardKeys;

ShardKeys shard_keys_read(const Metadata *metadata);
void shard_keys_remove(Metadata *metadata);
bool shard_keys_append(Arena *arena, Metadata *metadata, ShardKeys keys, Error *error);
bool is_shard_key(const char *key);

// PREFIX-00001-of-00003.gguf for index 0.
const char *shard_path(Arena *arena, const char *prefix, uint64_t index, uint64_t count, Error *error);
// False if the path is not named like a shard.
bool shard_path_parse(const char *path, size_t *prefix_length, uint64_t *index, uint64_t *count);
// Drops each path that names a later shard of the set before it, as a shell wildcard over a set gives them.
void shard_paths_collapse(StringList *paths);

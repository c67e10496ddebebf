// A saved output of `gguf-inspect hash` or llama-gguf-hash.
#pragma once

#include "base/name_index.h"
#include "inspect/digest.h"

typedef struct {
    const char *label; // FILE or FILE:TENSOR
    const char *digest;
} ManifestEntry;

typedef struct {
    struct {
        ManifestEntry *items;
        size_t count;
    } entries[HASH_COUNT];
    NameIndex indices[HASH_COUNT];
} Manifest;

// Lines that do not start with a known algorithm are passed over.
bool manifest_read(Arena *arena, const char *path, Manifest *manifest, Error *error);
// NULL if there is none.
const char *manifest_digest(const Manifest *manifest, HashKind kind, const char *label);

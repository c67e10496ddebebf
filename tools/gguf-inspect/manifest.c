// Reads manifests of hashes.
#include "gguf-inspect/manifest.h"

#include "base/numbers.h"
#include "base/text.h"

#include <strings.h>

#define MAX_MANIFEST_BYTES (256 * MIB)

static const char *take_word(char **rest) {
    if (!*rest)
        return "";
    *rest += strspn(*rest, " \t");
    return strsep(rest, " \t");
}

// ALGORITHM DIGEST LABEL, where the label may hold spaces.
static bool add_line(Arena *arena, char *line, Manifest *manifest, Error *error) {
    const char *algorithm = take_word(&line), *digest = take_word(&line);
    for (HashKind kind = 0; line && kind < HASH_COUNT; kind++)
        if (strcasecmp(algorithm, hash_name(kind)) == 0)
            TRY_APPEND(arena, &manifest->entries[kind], error, (ManifestEntry){text_trim(line), digest});
    return true;
}

static bool check_consistent(const NameIndex *index, const char *path, Error *error) {
    for (size_t i = 1; i < index->count; i++) {
        const ManifestEntry *a = (const void *)index->sorted[i - 1], *b = (const void *)index->sorted[i];
        if (text_equals(a->label, b->label) && strcasecmp(a->digest, b->digest) != 0)
            FAIL(error, "%s: has two different hashes for %s", path, a->label);
    }
    return true;
}

bool manifest_read(Arena *arena, const char *path, Manifest *manifest, Error *error) {
    *manifest = (Manifest){0};
    char *rest = input_read_text(arena, path, MAX_MANIFEST_BYTES, error);
    TRY(rest);
    while (rest)
        TRY(add_line(arena, strsep(&rest, "\r\n"), manifest, error));
    for (HashKind kind = 0; kind < HASH_COUNT; kind++) {
        NameIndex *index = &manifest->indices[kind];
        TRY(name_index_build(arena, manifest->entries[kind].items, manifest->entries[kind].count, sizeof(ManifestEntry),
                             index, error));
        TRY(check_consistent(index, path, error));
    }
    return true;
}

const char *manifest_digest(const Manifest *manifest, HashKind kind, const char *label) {
    const ManifestEntry *entry = name_index_find(&manifest->indices[kind], label);
    return entry ? entry->digest : NULL;
}

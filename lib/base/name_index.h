// Finds the items of an array by name. It is sorted rather than hashed, so no choice of names makes it slow.
#pragma once

#include "base/arena.h"

typedef struct {
    const char *const **sorted;
    size_t count;
} NameIndex;

// Every item must begin with its name, a `const char *`, and stay where it is.
bool name_index_build(Arena *arena, const void *items, size_t count, size_t item_size, NameIndex *index, Error *error);
const void *name_index_find(const NameIndex *index, const char *name);
// Returns a name that two items share, or NULL.
const char *name_index_duplicate(const NameIndex *index);

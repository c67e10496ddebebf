// Finds the items of an array by name.
#include "base/name_index.h"

#include "base/text.h"

#include <stdlib.h>

typedef const char *const *Item;

static int compare_items(const void *a, const void *b) { return strcmp(**(const Item *)a, **(const Item *)b); }

bool name_index_build(Arena *arena, const void *items, size_t count, size_t item_size, NameIndex *index, Error *error) {
    *index = (NameIndex){ARENA_NEW(arena, Item, count, error), count};
    TRY(index->sorted);
    for (size_t i = 0; i < count; i++)
        index->sorted[i] = (const void *)((const char *)items + i * item_size);
    qsort(index->sorted, count, sizeof(Item), compare_items);
    return true;
}

const void *name_index_find(const NameIndex *index, const char *name) {
    Item key = &name;
    const Item *found = bsearch(&key, index->sorted, index->count, sizeof(Item), compare_items);
    return found ? *found : NULL;
}

const char *name_index_duplicate(const NameIndex *index) {
    for (size_t i = 1; i < index->count; i++)
        if (text_equals(*index->sorted[i - 1], *index->sorted[i]))
            return *index->sorted[i];
    return NULL;
}

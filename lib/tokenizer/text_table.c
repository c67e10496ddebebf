// Open addressing, at most half full.
#include "tokenizer/text_table.h"

#include <string.h>
#include <xxhash.h>

struct TextSlot {
    const char *key;
    uint32_t size;
    int32_t number;
};

bool text_table_start(Arena *arena, size_t capacity, TextTable *table, Error *error) {
    size_t count = 2;
    while (count < 2 * capacity)
        count *= 2;
    *table = (TextTable){ARENA_NEW(arena, struct TextSlot, count, error), count - 1};
    table->seed = (uintptr_t)table->slots; // which a file cannot foresee
    return table->slots != NULL;
}

static struct TextSlot *find_slot(const TextTable *table, const char *key, size_t size) {
    for (size_t place = XXH3_64bits_withSeed(key, size, table->seed);; place++) {
        struct TextSlot *slot = &table->slots[place & table->mask];
        if (!slot->key || (slot->size == size && memcmp(slot->key, key, size) == 0))
            return slot;
    }
}

void text_table_put(TextTable *table, const char *key, size_t size, int32_t number) {
    *find_slot(table, key, size) = (struct TextSlot){key, (uint32_t)size, number};
}

int32_t text_table_get(const TextTable *table, const char *key, size_t size) {
    const struct TextSlot *slot = find_slot(table, key, size);
    return slot->key ? slot->number : -1;
}

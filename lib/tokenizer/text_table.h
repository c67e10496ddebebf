// A hash table from byte strings, which it does not copy, to numbers that are not negative.
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef struct {
    struct TextSlot *slots;
    size_t mask;
    uint64_t seed;
} TextTable;

// It takes at most `capacity` keys.
bool text_table_start(Arena *arena, size_t capacity, TextTable *table, Error *error);
// Replaces an earlier number.
void text_table_put(TextTable *table, const char *key, size_t size, int32_t number);
// -1 if the key is missing.
int32_t text_table_get(const TextTable *table, const char *key, size_t size);

// Memory and resources that live as long as one job and are released together.
#pragma once

#include "base/error.h"

#include <stdarg.h>
#include <stddef.h>

typedef struct {
    struct ArenaChunk *chunks;
    struct ArenaCleanup *cleanups;
    char *free_space;
    size_t free_bytes;
} Arena;

// Returns zeroed memory, also for a count of zero.
void *arena_allocate(Arena *arena, size_t count, size_t size, Error *error);
#define ARENA_NEW(arena, Type, count, error) ((Type *)arena_allocate(arena, count, sizeof(Type), error))

// Returns `items`, or a larger copy, with room for one more. The list must have grown only through this call.
void *arena_grow(Arena *arena, void *items, size_t count, size_t size, Error *error);
// Appends to a struct with `items` and `count`, returning from the caller on failure.
#define TRY_APPEND(arena, list, error, ...)                                                                       \
    do {                                                                                                          \
        void *grown = arena_grow(arena, (list)->items, (list)->count, sizeof(__typeof__(*(list)->items)), error); \
        TRY(grown);                                                                                               \
        (list)->items = grown;                                                                                    \
        (list)->items[(list)->count++] = __VA_ARGS__;                                                             \
    } while (0)

// The copy is followed by a zero byte.
char *arena_copy(Arena *arena, const void *bytes, size_t size, Error *error);
char *arena_format(Arena *arena, Error *error, const char *format, ...) PRINTF_LIKE(3);
char *arena_format_list(Arena *arena, Error *error, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

// Calls `release` when the arena is freed, or at once if that cannot be arranged.
bool arena_defer(Arena *arena, void (*release)(void *), void *resource, Error *error);
void arena_free(Arena *arena);

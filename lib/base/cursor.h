// Parses a file front to back. The first failure sticks, and every later read gives zeros.
#pragma once

#include "base/input_file.h"

typedef struct {
    const InputFile *file;
    Error *error;
    bool failed;
    uint64_t position;
    uint64_t limit; // reading past it is a failure, even if the file goes on
    uint64_t window_start;
    size_t window_size;
    char window[16384];
} Cursor;

void cursor_start(Cursor *cursor, const InputFile *file, uint64_t limit, Error *error);
// Checks that `count` items of at least `size` bytes can follow, before anything is allocated for them.
bool cursor_expect(Cursor *cursor, uint64_t count, uint64_t size, const char *what);
bool cursor_skip(Cursor *cursor, uint64_t count, uint64_t size, const char *what);
uint32_t cursor_u32(Cursor *cursor);
uint64_t cursor_u64(Cursor *cursor);
// Copies the next bytes and adds a zero byte.
char *cursor_take(Cursor *cursor, Arena *arena, uint64_t size, const char *what);

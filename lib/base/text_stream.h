// Reads UTF-8 text of any length, from a plain or gzip file or a pipe, without its byte order mark and with LF for
// CRLF.
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef struct {
    const char *path;
    void *file;
    char *bytes; // what has been read and not yet dropped, followed by a zero byte
    size_t size, capacity;
    uint64_t lines_dropped;
    bool ended;
} TextStream;

TextStream *text_stream_open(Arena *arena, const char *path, Error *error);
// Adds to `bytes`, or sets `ended`. Fails if they would pass a limit of 64 MiB.
bool text_stream_read_more(TextStream *stream, Error *error);
// Fails, with the line, unless the first `size` bytes are UTF-8 text.
bool text_stream_check(const TextStream *stream, size_t size, Error *error);
void text_stream_drop(TextStream *stream, size_t size);

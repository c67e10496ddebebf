// Parses a file front to back through a small window.
#include "base/cursor.h"

#include "base/numbers.h"
#include "base/text.h"

#include <inttypes.h>

void cursor_start(Cursor *cursor, const InputFile *file, uint64_t limit, Error *error) {
    *cursor = (Cursor){.file = file, .error = error, .limit = limit};
}

bool cursor_expect(Cursor *cursor, uint64_t count, uint64_t size, const char *what) {
    TRY(!cursor->failed);
    uint64_t bytes = 0;
    const uint64_t file_size = cursor->file->status.size;
    const bool in_file = checked_multiply(count, size, &bytes) && bytes <= file_size - cursor->position;
    if (in_file && cursor->position + bytes <= cursor->limit)
        return true;
    cursor->failed = true;
    if (in_file)
        FAIL(cursor->error, "%s: the header is larger than the limit of %s", cursor->file->path,
             text_from_size(cursor->limit).text);
    FAIL(cursor->error,
         "%s: truncated or damaged: no room for %" PRIu64 " %s at byte %" PRIu64 " of %" PRIu64
         "; if it is a download, fetch it again",
         cursor->file->path, count, what, cursor->position, file_size);
}

bool cursor_skip(Cursor *cursor, uint64_t count, uint64_t size, const char *what) {
    TRY(cursor_expect(cursor, count, size, what));
    cursor->position += count * size;
    return true;
}

static bool fetch(Cursor *cursor, uint64_t start, void *bytes, size_t size) {
    cursor->failed = !input_read(cursor->file, start, bytes, size, cursor->error);
    return !cursor->failed;
}

static inline bool read_bytes(Cursor *cursor, void *bytes, size_t size) {
    const uint64_t start = cursor->position;
    TRY(cursor_skip(cursor, size, 1, "more bytes"));
    if (size > sizeof cursor->window)
        return fetch(cursor, start, bytes, size);
    if (start < cursor->window_start || start + size > cursor->window_start + cursor->window_size) {
        cursor->window_start = start;
        cursor->window_size = min_u64(sizeof cursor->window, cursor->file->status.size - start);
        TRY(fetch(cursor, start, cursor->window, cursor->window_size));
    }
    memcpy(bytes, cursor->window + (start - cursor->window_start), size);
    return true;
}

uint32_t cursor_u32(Cursor *cursor) {
    uint32_t value = 0;
    read_bytes(cursor, &value, sizeof value);
    return value;
}

uint64_t cursor_u64(Cursor *cursor) {
    uint64_t value = 0;
    read_bytes(cursor, &value, sizeof value);
    return value;
}

char *cursor_take(Cursor *cursor, Arena *arena, uint64_t size, const char *what) {
    TRY(cursor_expect(cursor, size, 1, what));
    char *bytes = ARENA_NEW(arena, char, size + 1, cursor->error);
    cursor->failed = !bytes;
    return bytes && read_bytes(cursor, bytes, size) ? bytes : NULL;
}

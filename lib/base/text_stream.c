// Reads text through zlib, which passes plain files on as they are.
#include "base/text_stream.h"

#include "base/numbers.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <utf8proc.h>
#include <zlib.h>

#define MAX_HELD_BYTES (64 * MIB)

static void close_stream(void *resource) {
    TextStream *stream = resource;
    gzclose(stream->file);
    free(stream->bytes);
}

TextStream *text_stream_open(Arena *arena, const char *path, Error *error) {
    TextStream *stream = ARENA_NEW(arena, TextStream, 1, error);
    TRY(stream);
    *stream = (TextStream){path, gzopen(path, "rbe")};
    if (!stream->file)
        FAIL_SYSTEM(error, "%s: cannot open", path);
    TRY(arena_defer(arena, close_stream, stream, error) && text_stream_read_more(stream, error));
    if (text_starts_with(stream->bytes, "\xef\xbb\xbf"))
        text_stream_drop(stream, 3);
    return stream;
}

bool text_stream_read_more(TextStream *stream, Error *error) {
    if (stream->size >= MAX_HELD_BYTES)
        FAIL(error, "%s, line %" PRIu64 ": the text goes on for over 64 MiB without a break", stream->path,
             stream->lines_dropped + 1);
    const size_t wanted = max_u64(stream->size, 64 * KIB);
    if (stream->capacity <= stream->size + wanted) {
        char *grown = realloc(stream->bytes, stream->size + wanted + 1);
        if (!grown)
            FAIL(error, "out of memory");
        stream->bytes = grown;
        stream->capacity = stream->size + wanted + 1;
    }
    char *end = stream->bytes + stream->size;
    const size_t got = gzfread(end, 1, wanted, stream->file);
    int status = Z_OK;
    gzerror(stream->file, &status);
    if (status == Z_ERRNO)
        FAIL_SYSTEM(error, "%s: cannot read", stream->path);
    if (status != Z_OK)
        FAIL(error, "%s: the gzip data is %s", stream->path, status == Z_BUF_ERROR ? "truncated" : "damaged");
    if (memchr(end, 0, got))
        FAIL(error, "%s: is not plain text (it may be UTF-16); save it as UTF-8", stream->path);
    end[got] = '\0';
    text_without_returns(end - (stream->size > 0));
    stream->size = strlen(stream->bytes);
    stream->ended = got < wanted;
    return true;
}

static uint64_t count_lines(const char *text, size_t size) {
    uint64_t lines = 0;
    for (size_t i = 0; i < size; i++)
        lines += text[i] == '\n';
    return lines;
}

bool text_stream_check(const TextStream *stream, size_t size, Error *error) {
    utf8proc_int32_t character = 0;
    for (size_t i = 0; i < size;) {
        const utf8proc_ssize_t length =
            utf8proc_iterate((const utf8proc_uint8_t *)stream->bytes + i, (utf8proc_ssize_t)(size - i), &character);
        if (length < 0)
            FAIL(error, "%s, line %" PRIu64 ": is not UTF-8; save it as UTF-8", stream->path,
                 stream->lines_dropped + count_lines(stream->bytes, i) + 1);
        i += (size_t)length;
    }
    return true;
}

void text_stream_drop(TextStream *stream, size_t size) {
    stream->lines_dropped += count_lines(stream->bytes, size);
    stream->size -= size;
    memmove(stream->bytes, stream->bytes + size, stream->size + 1);
}

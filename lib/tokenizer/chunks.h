// Texts as chunks of tokens, cut as llama-imatrix and llama-perplexity cut them.
#pragma once

#include "base/notes.h"
#include "tokenizer/tokenizer.h"

enum { USUAL_CHUNK_LENGTH = 512, MAX_CHUNK_LENGTH = 1 << 20 };

typedef struct {
    StringList paths;       // each plain text or a data set in JSON, and maybe gzip; at least one
    uint64_t length;        // of a chunk; 0 for the usual
    uint64_t skipped, most; // chunks; 0 for all
    bool parse_special;     // in plain text and documents; in conversations they are always read
    Notes *notes;           // for what is left out; may be NULL
} ChunkOptions;

static inline size_t chunk_length_of(const ChunkOptions *options) {
    return options->length ? options->length : USUAL_CHUNK_LENGTH;
}

typedef struct {
    int32_t *tokens; // each chunk begins with the start token, if the model has one
    size_t length, count;
    size_t skipped;
    bool has_own_text; // as they were read: some come from a saved text that the model wrote
} Chunks;

bool chunks_check_length(size_t length, Error *error);
// Reads no more of the texts than it needs. Several take turns, a chunk at a time.
bool chunks_read(Tokenizer *tokenizer, const ChunkOptions *options, Chunks *chunks, Error *error);
void chunks_mark_starts(const Tokenizer *tokenizer, Chunks chunks);

static inline Chunks chunks_slice(Chunks chunks, size_t first, size_t most) {
    const size_t left = chunks.count - first;
    return (Chunks){.tokens = chunks.tokens + first * chunks.length,
                    .length = chunks.length,
                    .count = most < left ? most : left,
                    .skipped = chunks.skipped + first};
}

static inline size_t chunks_tokens(Chunks chunks) { return chunks.length * chunks.count; }

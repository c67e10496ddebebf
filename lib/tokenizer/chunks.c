// Cuts texts into chunks. Several texts take turns, a chunk at a time, so that any stretch of the chunks draws on all.
#include "tokenizer/chunks.h"

#include "tokenizer/text_reader.h"

#include <inttypes.h>

typedef struct {
    Tokenizer *tokenizer;
    const ChunkOptions *options;
    size_t length;
    ChatFormat chat;
    TextReader *readers; // one for each path, and then the pool
    TextReader *pool;    // joins the texts that are each shorter than a chunk
    struct {
        const int32_t **items;
        size_t count;
    } starts; // of the chunks, with those that are skipped
    Error *error;
} Texts;

static bool is_short(const Texts *texts, const TextReader *reader) { return reader->tokens.count < texts->length; }

static void explain_refusals(const TextReader *reader, Error *error) {
    if (reader->refused)
        error_append(error, "; the chat template refused %" PRIu64 " of the conversations, first at %s",
                     reader->refused, reader->first_refusal);
}

static bool open_texts(Texts *texts) {
    const StringList paths = texts->options->paths;
    Error *error = texts->error;
    TRY(texts->readers = ARENA_NEW(texts->tokenizer->arena, TextReader, paths.count + 1, error));
    texts->pool = &texts->readers[paths.count];
    for (TextReader *reader = texts->readers; reader <= texts->pool; reader++)
        *reader = (TextReader){.tokenizer = texts->tokenizer,
                               .chat = &texts->chat,
                               .chunk_length = texts->length,
                               .options.parse_special = texts->options->parse_special,
                               .ended = reader == texts->pool};

    for (size_t i = 0; i < paths.count; i++) {
        TextReader *reader = &texts->readers[i];
        TRY(text_reader_open(reader, paths.items[i], error));
        const size_t empty = reader->tokens.count;
        TRY(text_reader_fill(reader, texts->length, error));
        if (reader->tokens.count == empty) {
            error_set(error, ERROR_FAILED, "%s: too little text: it gives no tokens", paths.items[i]);
            RETURN_FAILURE_AFTER(explain_refusals(reader, error));
        }
        if (is_short(texts, reader))
            TRY(text_reader_append(texts->pool, reader->tokens, error));
    }
    return true;
}

static bool has_enough(const Texts *texts) {
    const ChunkOptions *options = texts->options;
    const size_t count = texts->starts.count;
    return options->most && count > options->skipped && count - options->skipped >= options->most;
}

// A list of tokens leaves its old copy in the arena as it grows, so a chunk stays where it was found.
static bool take_turns(Texts *texts) {
    for (size_t end = texts->length;; end += texts->length) {
        const size_t before = texts->starts.count;
        for (TextReader *reader = texts->readers; reader <= texts->pool && !has_enough(texts); reader++) {
            TRY(text_reader_fill(reader, end, texts->error));
            if (reader->tokens.count >= end)
                TRY_APPEND(texts->tokenizer->arena, &texts->starts, texts->error,
                           reader->tokens.items + end - texts->length);
        }
        if (texts->starts.count == before)
            return true;
    }
}

static bool refuse_too_little(const Texts *texts) {
    const ChunkOptions *options = texts->options;
    size_t tokens = 0;
    for (const TextReader *reader = texts->readers; reader < texts->pool; reader++)
        tokens += reader->tokens.count;

    error_set(texts->error, ERROR_FAILED,
              "%s%s: too little text: %zu tokens leave no chunk of %zu%s; give more text, or shorter chunks",
              options->paths.items[0], options->paths.count > 1 ? " and the others" : "", tokens, texts->length,
              options->skipped ? " after those that are skipped" : "");
    for (const TextReader *reader = texts->readers; reader < texts->pool; reader++)
        explain_refusals(reader, texts->error);
    return false;
}

static bool add_notes(const Texts *texts, Notes *notes) {
    Error *error = texts->error;
    size_t takers = !is_short(texts, texts->pool);
    for (const TextReader *reader = texts->readers; reader < texts->pool; reader++) {
        const char *path = reader->rows.stream->path;
        takers += !is_short(texts, reader);
        if (reader->lacked_template)
            TRY(notes_add(notes, NOTE_INFO, error,
                          "the model has no chat template, so the messages in %s are read as plain text", path));
        if (reader->refused)
            TRY(notes_add(notes, NOTE_WARNING, error,
                          "conversations that the chat template refuses are left out: %" PRIu64 ", first at %s",
                          reader->refused, reader->first_refusal));
        if (is_short(texts, reader) && is_short(texts, texts->pool))
            TRY(notes_add(notes, NOTE_WARNING, error, "%s is left out: its %zu tokens leave no chunk of %zu", path,
                          reader->tokens.count, texts->length));
    }

    const size_t used = texts->starts.count - texts->options->skipped;
    if (used < takers && has_enough(texts))
        TRY(notes_add(notes, NOTE_WARNING, error, "there are fewer chunks than texts, so some texts are left out"));
    return true;
}

static bool gather(const Texts *texts, Chunks *chunks) {
    const size_t skipped = texts->options->skipped, length = texts->length;
    *chunks = (Chunks){.length = length, .count = texts->starts.count - skipped, .skipped = skipped};
    for (const TextReader *reader = texts->readers; reader < texts->pool; reader++)
        chunks->has_own_text |= reader->has_own_text;
    if (texts->options->paths.count == 1) {
        chunks->tokens = texts->readers->tokens.items + skipped * length;
        return true;
    }

    TRY(chunks->tokens = ARENA_NEW(texts->tokenizer->arena, int32_t, chunks_tokens(*chunks), texts->error));
    for (size_t i = 0; i < chunks->count; i++)
        memcpy(chunks->tokens + i * length, texts->starts.items[skipped + i], length * sizeof *chunks->tokens);
    return true;
}

void chunks_mark_starts(const Tokenizer *tokenizer, Chunks chunks) {
    for (size_t i = 0; tokenizer->start_token >= 0 && i < chunks.count; i++)
        chunks.tokens[i * chunks.length] = tokenizer->start_token;
}

bool chunks_check_length(size_t length, Error *error) {
    if (length < 4 || length > MAX_CHUNK_LENGTH)
        FAIL_USAGE(error, "a chunk must have 4 to %d tokens, not %zu", MAX_CHUNK_LENGTH, length);
    return true;
}

bool chunks_read(Tokenizer *tokenizer, const ChunkOptions *options, Chunks *chunks, Error *error) {
    const size_t length = chunk_length_of(options);
    TRY(chunks_check_length(length, error));

    Texts texts = {.tokenizer = tokenizer,
                   .options = options,
                   .length = length,
                   .chat = chat_format_of(tokenizer),
                   .error = error};
    TRY(open_texts(&texts) && take_turns(&texts));
    if (texts.starts.count <= options->skipped)
        return refuse_too_little(&texts);
    if (options->notes)
        TRY(add_notes(&texts, options->notes));

    TRY(gather(&texts, chunks));
    chunks_mark_starts(tokenizer, *chunks);
    return true;
}

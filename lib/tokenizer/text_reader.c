// Reads and tokenizes plain text piece by piece, and a data set row by row.
#include "tokenizer/text_reader.h"

#include "base/utf8.h"
#include "tokenizer/breaks.h"

#include <ctype.h>
#include <inttypes.h>

static bool add_text(TextReader *reader, const char *text, size_t size, Error *error) {
    TRY(tokenizer_encode(reader->tokenizer, text, size, reader->options, &reader->tokens, error));
    reader->options.continues = true;
    return true;
}

static bool read_piece(TextReader *reader, Error *error) {
    TextStream *stream = reader->rows.stream;
    if (stream->ended) {
        const bool ends_line = stream->size && stream->bytes[stream->size - 1] == '\n'; // llama.cpp drops that
        reader->ended = true;
        return add_text(reader, stream->bytes, stream->size - ends_line, error);
    }

    size_t size = 0;
    TRY(find_break(reader->tokenizer, stream->bytes, stream->size, reader->options, &size, error));
    if (!size)
        return text_stream_read_more(stream, error);
    TRY(add_text(reader, stream->bytes, size, error));
    text_stream_drop(stream, size);
    return true;
}

// Returns the text of a string from JSON, which has its zero bytes marked.
static const char *unmarked(Sandbox *sandbox, const Object *string, size_t *size) {
    TRY(string);
    char *text = arena_copy(sandbox->arena, string->text, string->size, sandbox->error);
    TRY(text);
    *size = json_restore_zeros(text);
    if (utf8_valid_size(text, *size) < *size)
        FAIL(sandbox->error, "its text is not UTF-8");
    return text;
}

// A blank line comes between documents.
static bool add_document(TextReader *reader, Sandbox *sandbox, const Object *document) {
    size_t size = 0;
    const char *text = unmarked(sandbox, document, &size);
    TRY(text);
    if (!size)
        return true;
    if (reader->options.continues)
        TRY(add_text(reader, "\n\n", 2, sandbox->error));
    return add_text(reader, text, size, sandbox->error);
}

static bool doubles_start(const TextReader *reader, size_t place, int32_t token) {
    return token == reader->tokenizer->start_token && place % reader->chunk_length == 1;
}

bool text_reader_append(TextReader *reader, TokenList tokens, Error *error) {
    for (size_t i = 0; i < tokens.count; i++)
        if (!doubles_start(reader, reader->tokens.count, tokens.items[i]))
            TRY_APPEND(reader->tokenizer->arena, &reader->tokens, error, tokens.items[i]);
    return true;
}

// Real data sets have a few that no template takes, such as those where the assistant speaks first.
static bool count_refusal(TextReader *reader, Error *error) {
    if (reader->refused++)
        return true;
    reader->first_refusal = arena_format(reader->tokenizer->arena, error, "%s, line %" PRIu64 ": %s",
                                         reader->rows.stream->path, reader->rows.line, error->message);
    return reader->first_refusal;
}

// Conversations follow each other with nothing between them, as in training.
static bool add_conversation(TextReader *reader, Sandbox *sandbox, const DatasetRow *row) {
    if (!chat_format_has_template(reader->chat, row)) {
        reader->lacked_template = true;
        return add_document(reader, sandbox, chat_words(sandbox, row->messages));
    }

    const Object *laid_out = chat_format_apply(reader->chat, sandbox, row);
    if (!laid_out && sandbox->raised)
        return count_refusal(reader, sandbox->error);
    size_t size = 0;
    const char *text = unmarked(sandbox, laid_out, &size);
    TRY(text);

    TokenList *tokens = &reader->tokens;
    size_t kept = tokens->count;
    const TextOptions options = {.parse_special = true};
    TRY(tokenizer_encode(reader->tokenizer, text, size, options, tokens, sandbox->error));
    for (size_t i = kept; i < tokens->count; i++)
        if (!doubles_start(reader, kept, tokens->items[i]))
            tokens->items[kept++] = tokens->items[i];
    tokens->count = kept;
    reader->options.continues = false;
    return true;
}

// They count only if they spell the row's text, which they do not after an edit, or in another vocabulary.
static bool find_saved_tokens(TextReader *reader, Sandbox *sandbox, const cJSON *json, TokenList *saved) {
    TokenList tokens = {0};
    JSON_EACH(item, json_get(json, OWN_TOKENS_FIELD)) {
        uint64_t token = 0;
        if (!json_to_count(item, &token) || token >= reader->tokenizer->size)
            return true;
        TRY_APPEND(sandbox->arena, &tokens, sandbox->error, (int32_t)token);
    }
    if (!tokens.count)
        return true;

    const char *spelled = tokenizer_decode(sandbox->arena, reader->tokenizer, tokens, sandbox->error);
    TRY(spelled);
    if (text_equals(spelled, json_string(json, "text")))
        *saved = tokens;
    return true;
}

static bool add_row(TextReader *reader, Sandbox *sandbox, const cJSON *json) {
    TokenList saved = {0};
    TRY(find_saved_tokens(reader, sandbox, json, &saved));
    if (saved.count) {
        reader->has_own_text = true;
        return text_reader_append(reader, saved, sandbox->error);
    }

    DatasetRow row;
    TRY(dataset_row_read(sandbox, json, &row));
    if (row.messages)
        return add_conversation(reader, sandbox, &row);
    return !row.text || add_document(reader, sandbox, object_text(sandbox, row.text));
}

static bool read_row_into(TextReader *reader, Arena *arena, Error *error) {
    const cJSON *json = NULL;
    TRY(json_rows_next(&reader->rows, arena, &json, error));
    reader->ended = !json;

    Sandbox sandbox = sandbox_new(arena, error);
    if (json && !add_row(reader, &sandbox, json))
        FAIL_WITHIN(error, "%s, line %" PRIu64, reader->rows.stream->path, reader->rows.line);
    return true;
}

static bool read_row(TextReader *reader, Error *error) {
    Arena arena = {0};
    const bool ok = read_row_into(reader, &arena, error);
    arena_free(&arena);
    return ok;
}

bool text_reader_fill(TextReader *reader, size_t tokens, Error *error) {
    while (reader->tokens.count < tokens && !reader->ended)
        TRY(reader->is_dataset ? read_row(reader, error) : read_piece(reader, error));
    return true;
}

// It is one if its name says so, or its first line is a JSON object, or it starts with a row of a known layout.
static bool detect_dataset(TextReader *reader, Arena *arena, Error *error) {
    TextStream *stream = reader->rows.stream;
    char *name = arena_copy(arena, stream->path, strlen(stream->path), error);
    TRY(name);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((uint8_t)*letter);
    reader->is_dataset = text_matches_any(name, "*.jsonl|*.jsonl.gz|*.json|*.json.gz|*.ndjson|*.ndjson.gz");
    if (reader->is_dataset)
        return true;

    const cJSON *first = NULL;
    bool fills_line = false;
    TRY(json_rows_peek(stream, arena, &first, &fills_line, error));
    reader->is_dataset = first && (fills_line || is_dataset_row(first));
    return true;
}

bool text_reader_open(TextReader *reader, const char *path, Error *error) {
    const Tokenizer *tokenizer = reader->tokenizer;
    reader->rows =
        (JsonRows){.stream = text_stream_open(tokenizer->arena, path, error), .is_part_of_row = is_chat_message};
    TRY(reader->rows.stream);
    if (tokenizer->start_token >= 0)
        TRY_APPEND(tokenizer->arena, &reader->tokens, error, tokenizer->start_token);

    Arena arena = {0};
    const bool ok = detect_dataset(reader, &arena, error);
    arena_free(&arena);
    return ok;
}

// Turns one file, of plain text or of a data set's rows, into tokens, no further than is asked.
#pragma once

#include "base/json_rows.h"
#include "tokenizer/chat_format.h"
#include "tokenizer/chunks.h"

// In a row of text that a model wrote and ggufkit saved.
#define OWN_TOKENS_FIELD "generated_tokens"

typedef struct {
    Tokenizer *tokenizer;
    ChatFormat *chat;
    size_t chunk_length;
    TextOptions options;

    JsonRows rows; // its stream serves plain text too
    bool is_dataset, ended;
    TokenList tokens; // after the start token, if the model has one

    bool has_own_text, lacked_template;
    uint64_t refused;          // conversations that the template would not have
    const char *first_refusal; // with its file and line
} TextReader;

// The first four members must be set.
bool text_reader_open(TextReader *reader, const char *path, Error *error);
// Reads until there are this many tokens, or the text ends.
bool text_reader_fill(TextReader *reader, size_t tokens, Error *error);
// Appends tokens, but not a start token that would come second in its chunk, since one will be put first.
bool text_reader_append(TextReader *reader, TokenList tokens, Error *error);

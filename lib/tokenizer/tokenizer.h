// Turns text into tokens as llama.cpp does, with the vocabulary in a model's metadata.
#pragma once

#include "gguf/metadata.h"
#include "stream/tensor.h"
#include "tokenizer/pre_tokenizers.h"
#include "tokenizer/text_table.h"

#define KEY_TOKENS "tokenizer.ggml.tokens"

typedef struct {
    int32_t *items;
    size_t count;
} TokenList;

typedef struct {
    Arena *arena;
    Metadata metadata;
    size_t size;
    int32_t start_token; // negative unless the model wants one before its text
    bool byte_level;     // or else spaces are marked, and unknown characters fall back to bytes
    bool adds_space_prefix, whole_words;
    bool strips_after_special; // as Phi-3's does
    TextTable tokens, merges;
    Value *spellings;           // by token, once any has been decoded
    const char *scores, *kinds; // as stored; without merges, the higher score merges first
    int32_t unknown_token;
    struct {
        size_t *items;
        size_t count;
    } special_sizes; // longest first
    bool starts_special[256];
    void *splits[MAX_SPLITS], *match;
    Scratch word, symbols, pairs;
} Tokenizer;

// Names a vocabulary or a pre-tokenizer that it does not know.
Tokenizer *tokenizer_open(Arena *arena, const Metadata *metadata, Error *error);

typedef struct {
    bool parse_special; // control tokens in the text are read as such
    bool continues;     // it follows earlier text, so it gets no space prefix
} TextOptions;

// Appends the tokens of valid UTF-8, without the start token.
bool tokenizer_encode(Tokenizer *tokenizer, const char *text, size_t size, TextOptions options, TokenList *tokens,
                      Error *error);
// Merges the characters of `word`, which is in the vocabulary's own spelling.
bool tokenizer_merge(Tokenizer *tokenizer, const char *word, size_t size, TokenList *tokens, Error *error);
// The tokens are the vocabulary's. Special ones are spelled out, and bytes that make no character become U+FFFD.
const char *tokenizer_decode(Arena *arena, Tokenizer *tokenizer, TokenList tokens, Error *error);
int32_t token_kind(const Tokenizer *tokenizer, int32_t token);
// Fails with the first difference.
bool vocabularies_match(const Metadata *a, const Metadata *b, Error *error);

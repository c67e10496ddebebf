// The prompts from which one model writes, in its own tokens and chat format.
#pragma once

#include "generate/sample.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    TokenList start;
    TokenList turn; // in a chat: ends the user's message, which the model goes on with, and starts the answer
} Prompt;

typedef enum { GENRE_PROSE, GENRE_CODE, GENRE_LANGUAGE, GENRE_CHAT, GENRE_ANY_TOKEN, GENRE_COUNT } Genre;

typedef struct {
    Prompt *items;
    size_t count;
} PromptList;

typedef struct {
    PromptList genres[GENRE_COUNT];
    TokenList words; // the vocabulary's ordinary tokens
} Prompts;

// Leaves out those with more than `longest` tokens. They go to the tokenizer's arena.
bool prompts_make(Tokenizer *tokenizer, size_t longest, Prompts *prompts, Error *error);
// The prompt of the sequence with this number. Any stretch of numbers, or every n-th, has the genres in proportion.
Prompt prompts_choose(const Prompts *prompts, uint64_t number, Random *random);

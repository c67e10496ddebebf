// Decides each token of one sequence: the prompt's, or else the model's.
#pragma once

#include "generate/prompts.h"

// What all the sequences share.
typedef struct {
    const Tokenizer *tokenizer;
    Prompts prompts;
    int32_t end_tokens[2]; // of a text and of a turn; negative if the model has none
} Script;

typedef struct {
    Random random;
    Prompt prompt;       // what is left of it
    size_t request_left; // tokens that the model may still add to the user's message
} Sequence;

bool script_make(Tokenizer *tokenizer, size_t sequence_length, Script *script, Error *error);

// Starts it, and gives its first token.
int32_t sequence_start(const Script *script, uint64_t seed, uint64_t number, Sequence *sequence);
// `drawn` is the model's choice. When that ends a text, another prompt follows.
int32_t sequence_next(const Script *script, Sequence *sequence, int32_t drawn);

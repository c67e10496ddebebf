// The part of a job in which the model writes the text that it will be run on.
#pragma once

#include "generate/generate.h"
#include "write/side_file.h"

// Stands where the names of texts would.
#define OWN_TEXT_NAME "generated"

enum { MOST_OWN_TOKENS = 1 << 30 };

typedef struct {
    uint64_t memory;       // 0 for the default
    const char *save_path; // optional
} OwnTextOptions;

typedef struct {
    Generator generator; // without a network if no text is generated
    Tokenizer *tokenizer;
    const Destination *destination;
    Fingerprint fingerprint;
    SideFile saved; // without a path if it is not wanted
} OwnText;

static inline bool own_text_is_wanted(const OwnText *text) { return text->generator.network != NULL; }

// `text` comes with its destination, and its generator's purpose and chunks. It must stay where it is.
bool own_text_plan(Arena *arena, const Network *network, OwnTextOptions options, Isa isa, OwnText *text, Error *error);
// Before the work: if the text is to be saved, reads the weights, to see whether a file there is this same text.
bool own_text_identify(Arena *arena, OwnText *text, const Execution *execution, Error *error);
bool own_text_save(OwnText *text, Error *error);
// Identifies, generates and saves it, if it is wanted. Progress counts tokens.
bool own_text_make(Arena *arena, OwnText *text, const Execution *execution, Error *error);

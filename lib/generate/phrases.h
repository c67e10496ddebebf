// The first words of the texts that a model is asked to write.
#pragma once

#include <stddef.h>

typedef enum {
    PHRASES_PROSE,
    PHRASES_CODE,
    PHRASES_LANGUAGES,
    PHRASES_REQUESTS,      // how a user's message begins
    PHRASES_TOOL_REQUESTS, // whole messages, which the tools below can answer
    PHRASE_KINDS
} PhraseKind;

typedef struct {
    const char *const *items;
    size_t count;
} Phrases;

extern const Phrases all_phrases[PHRASE_KINDS];
// In JSON, one for each tool request.
extern const char *const tool_definitions[];

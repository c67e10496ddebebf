// The ways in which byte-level tokenizers cut text into words, under llama.cpp's names for them.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define GPT2_SPLIT "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

// tokenizer.json lists these letters range by range.
#define CASED_LETTERS "\\s?\\p{L&}+"
#define LISTED_LETTERS_START "\\s?[A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba"

enum { MAX_SPLITS = 6 };

typedef struct {
    const char *name;
    bool whole_words;                   // a word that is in the vocabulary is one token, whatever the merges say
    const char *splits[MAX_SPLITS + 1]; // each cuts out its matches from the pieces that the one before left
    const char *aliases;                // separated by |
    bool adds_start;                    // unless the model says otherwise
} Splitter;

const Splitter *splitter_list(size_t *count);
const Splitter *splitter_named(const char *name);

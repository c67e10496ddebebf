// A vocabulary while it is being read.
#pragma once

#include "model/described.h"
#include "model/folder.h"

#define MAX_TOKENS (1 << 22)
#define LOWEST_SCORE (-1e9F)
#define SPACE_MARK "\xe2\x96\x81" // U+2581, SentencePiece's space
#define SPACE_MARK_CHARACTER 0x2581

typedef enum {
    KIND_NONE,
    KIND_NORMAL,
    KIND_UNKNOWN,
    KIND_CONTROL,
    KIND_USER_DEFINED,
    KIND_UNUSED,
    KIND_BYTE
} TokenKind;
typedef enum { FAMILY_BYTE_LEVEL, FAMILY_SENTENCEPIECE, FAMILY_WORDPIECE } TokenizerFamily;

typedef struct {
    const char *text;
    float score;
    TokenKind kind;
    bool added;
} Token;

typedef struct {
    const char *left, *right;
} Merge;

typedef struct {
    Arena *arena; // for what is dropped once the metadata is written
    TokenizerFamily family;
    struct {
        Token *items;
        size_t count;
    } tokens; // by id, with gaps of KIND_NONE
    struct {
        Merge *items;
        size_t count;
    } merges;
    cJSON *settings;           // tokenizer.json without its vocabulary and merges; NULL if there is none
    const char *pre_tokenizer; // llama.cpp's name for its rules; NULL while that is unknown
    bool adds_space_prefix;
    bool is_tekken; // from tekken.json
    const Architecture *architecture;
    const char *ranked_merges_model; // if it is spelled like SentencePiece, but llama.cpp merges it by rank
    NameIndex by_text;               // of the tokens, once they are complete
} Vocabulary;

// An empty one, for the folder's model. Its tokens will belong to `arena`.
static inline bool vocabulary_start(const SourceFolder *folder, Arena *arena, Vocabulary *vocabulary) {
    *vocabulary =
        (Vocabulary){.arena = arena, .architecture = model_description(folder->arena, folder->model, folder->error)};
    return vocabulary->architecture != NULL;
}

// Writes the character, of one or two bytes, that stands for a byte in a byte-level vocabulary. Gives its end.
char *spell_byte(uint8_t byte, char *text);
// The byte that such a character stands for, or -1.
int byte_of_character(int32_t character);

// The text is copied.
bool vocabulary_put(Vocabulary *vocabulary, uint64_t id, Token token, Error *error);
bool vocabulary_index(Vocabulary *vocabulary, Error *error);
// -1 if there is no such token.
int64_t vocabulary_find(const Vocabulary *vocabulary, const char *text);

// The files around the vocabulary. Each is NULL if there is none.
typedef struct {
    const cJSON *config; // tokenizer_config.json
    const cJSON *special_tokens_map, *generation_config, *model_config;
} TokenizerSettings;

bool tokenizer_settings_read(const SourceFolder *folder, TokenizerSettings *settings);
// Reads the vocabulary with its added tokens and rules, and fits it to `size`.
bool vocabulary_build(const SourceFolder *folder, const TokenizerSettings *settings, uint64_t size,
                      const char *pre_tokenizer, Vocabulary *vocabulary);
bool vocabulary_write_tokens(const SourceFolder *folder, const Vocabulary *vocabulary);

bool vocabulary_read(const SourceFolder *folder, const cJSON *tokenizer_config, Vocabulary *vocabulary);
// These change `text`.
bool tokenizer_json_read(char *text, Vocabulary *vocabulary, Error *error);
bool vocab_json_read(char *text, Vocabulary *vocabulary, Error *error);
bool tekken_read(char *text, Vocabulary *vocabulary, Error *error);
// tekken.json as it is: the tokens are in base64, and the settings hold all else.
bool ranked_tokens_read(char *text, Vocabulary *vocabulary, Error *error);
bool sentencepiece_read(const uint8_t *bytes, size_t size, Vocabulary *vocabulary, Error *error);

bool added_tokens_read(const SourceFolder *folder, const TokenizerSettings *settings, Vocabulary *vocabulary);
// What the settings have for a role such as "eos_token" or "extra_special_tokens". NULL if nothing.
const cJSON *named_tokens(const TokenizerSettings *settings, const char *role);
// Settings give a token as its text, or as an object. Empty for anything else.
const char *named_token_text(const cJSON *token);
// What the tokenizer's class has for a role such as "unk_token" where no file names one. Empty if nothing.
const char *usual_token_text(const Vocabulary *vocabulary, const char *role);

// Checks that llama.cpp can follow the tokenizer's rules, and records its name for them. `named` is the user's, or
// NULL.
bool tokenizer_rules_choose(const SourceFolder *folder, const TokenizerSettings *settings, const char *named,
                            Vocabulary *vocabulary);
bool special_tokens_write(const SourceFolder *folder, const Vocabulary *vocabulary, const TokenizerSettings *settings);
// Only what the settings state, for a vocabulary that was written before.
bool special_tokens_update(const SourceFolder *folder, const Vocabulary *vocabulary, const TokenizerSettings *settings);
bool chat_templates_write(const SourceFolder *folder, const cJSON *tokenizer_config);

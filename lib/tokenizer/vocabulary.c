// Gathers a vocabulary from a folder's files, and writes its tokens in llama.cpp's form.
#include "tokenizer/vocabulary.h"

#include "base/numbers.h"
#include "tokenizer/tokens.h"

#include <fnmatch.h>
#include <inttypes.h>

#define MAX_SENTENCEPIECE_BYTES (64 * MIB)
#define LOWEST_SCORE (-1e9F)

static bool read_json_file(const SourceFolder *folder, Vocabulary *vocabulary) {
    Arena scratch = {0};
    char *text = source_text(folder, &scratch, "tokenizer.json");
    const bool ok = text && tokenizer_json_read(text, vocabulary, folder->error);
    arena_free(&scratch);
    if (text && !ok)
        error_prefix(folder->error, "%s", source_path(folder, "tokenizer.json"));
    return ok;
}

static bool read_model_file(const SourceFolder *folder, Vocabulary *vocabulary) {
    const InputFile *file = source_open_file(folder, "tokenizer.model");
    TRY(file);
    const size_t size = min_u64(file->status.size, MAX_SENTENCEPIECE_BYTES);
    uint8_t *bytes = ARENA_NEW(vocabulary->arena, uint8_t, size, folder->error);
    TRY(bytes && input_read(file, 0, bytes, size, folder->error));
    if (!sentencepiece_read(bytes, size, vocabulary, folder->error))
        FAIL_WITHIN(folder->error, "%s", file->path);
    return true;
}

// llama.cpp joins the neighbours whose union scores highest, so a token scores by the first merge that makes it.
static bool score_by_merges(Vocabulary *vocabulary, Error *error) {
    TRY(vocabulary_index(vocabulary, error));
    for (Token *token = vocabulary->tokens.items; token < vocabulary->tokens.items + vocabulary->tokens.count;
         token++) {
        token->score = LOWEST_SCORE;
        token->kind = fnmatch("<0x[0-9A-F][0-9A-F]>", token->text, 0) == 0 ? KIND_BYTE : token->kind;
    }
    for (size_t rank = vocabulary->merges.count; rank--;) {
        const Merge *merge = &vocabulary->merges.items[rank];
        const char *joined = arena_format(vocabulary->arena, error, "%s%s", merge->left, merge->right);
        TRY(joined);
        const int64_t id = vocabulary_find(vocabulary, joined);
        if (id >= 0)
            vocabulary->tokens.items[id].score = -(float)rank;
    }
    return true;
}

static bool read_base(const SourceFolder *folder, Vocabulary *vocabulary) {
    const bool has_json = source_has(folder, "tokenizer.json"), has_model = source_has(folder, "tokenizer.model");
    if (!has_json && !has_model)
        FAIL(folder->error, "%s: has neither tokenizer.json nor tokenizer.model", folder->path);
    if (!has_json)
        return read_model_file(folder, vocabulary);
    TRY(read_json_file(folder, vocabulary));
    return vocabulary->family != FAMILY_SENTENCEPIECE || score_by_merges(vocabulary, folder->error);
}

// llama.cpp's chat parser must see these of Gemma 4's markers in the output, where control tokens do not show.
static bool must_be_visible(const char *text) {
    static const char *const markers[] = {"<|channel>",       "<channel|>",       "<|tool_call>", "<tool_call|>",
                                          "<|tool_response>", "<tool_response|>", "<|\"|>"};
    for (size_t i = 0; i < COUNT_OF(markers); i++)
        if (text_equals(text, markers[i]))
            return true;
    return false;
}

// Some models forget to mark their control tokens, so the usual shapes count too.
static bool add_token(Vocabulary *vocabulary, uint64_t id, const char *text, bool special, Error *error) {
    const Token old = id < vocabulary->tokens.count ? vocabulary->tokens.items[id] : (Token){""};
    const bool looks_special =
        fnmatch("<|*|>", text, 0) == 0 || text_matches_any(text, "<\uff5c*\uff5c>|<unused*>|<pad>|<mask>");
    if (old.added || old.kind == KIND_BYTE || (old.kind == KIND_UNKNOWN && text_equals(old.text, text)))
        return true;
    // llama.cpp looks for such a token in the text before it marks the spaces.
    if (!special && !looks_special && vocabulary->family == FAMILY_SENTENCEPIECE)
        TRY(text = text_replace(vocabulary->arena, text, SPACE_MARK, " ", error));
    return vocabulary_put(
        vocabulary, id,
        (Token){text, old.score,
                (special || looks_special) && !must_be_visible(text) ? KIND_CONTROL : KIND_USER_DEFINED, true},
        error);
}

static bool add_tokens(const SourceFolder *folder, const cJSON *config, Vocabulary *vocabulary) {
    const cJSON *lists[3] = {json_get(vocabulary->settings, "added_tokens"), json_get(config, "added_tokens_decoder")};
    TRY(source_json(folder, "added_tokens.json", &lists[2]));
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        JSON_EACH(item, lists[list]) {
            uint64_t id = 0;
            const char *key = item->string ? item->string : "", *text = list == 2 ? key : json_string(item, "content");
            if (!*text ||
                !(list == 1 ? text_to_count(key, &id) : json_to_count(list ? item : json_get(item, "id"), &id)))
                FAIL(folder->error, "%s: the added token %s has no id or no text", folder->path,
                     json_show(folder->arena, item, folder->error));
            TRY(add_token(vocabulary, id, text, json_flag(item, "special", false), folder->error));
        }
    }
    return true;
}

static bool put_filler(Vocabulary *vocabulary, uint64_t id, Error *error) {
    const char *text = arena_format(vocabulary->arena, error, "[PAD%" PRIu64 "]", id);
    return text && vocabulary_put(vocabulary, id, (Token){text, LOWEST_SCORE, KIND_UNUSED, true}, error);
}

// llama.cpp aborts on two tokens with one text, and ends a text at a zero byte. Of two, the added one is in use.
static bool drop_unloadable(const SourceFolder *folder, Vocabulary *vocabulary) {
    TRY(vocabulary_index(vocabulary, folder->error));
    Tally dropped = {0};
    const Token *kept = NULL;
    for (size_t i = 0; i < vocabulary->by_text.count; i++) {
        const Token *token = (const void *)vocabulary->by_text.sorted[i],
                    *loser = strstr(token->text, ZERO_MARK) ? token : NULL;
        if (!loser && kept && text_equals(kept->text, token->text))
            loser = (token->added == kept->added ? token > kept : token->added) ? kept : token;
        kept = loser == token ? kept : token;
        if (!loser)
            continue;
        tally_add(&dropped, loser->text);
        TRY(put_filler(vocabulary, (uint64_t)(loser - vocabulary->tokens.items), folder->error));
    }
    return notes_add_tally(folder->notes, NOTE_WARNING, dropped,
                           "tokens that repeat another or hold a zero byte cannot be used by llama.cpp",
                           folder->error) &&
           (!dropped.count || vocabulary_index(vocabulary, folder->error));
}

// A token without a row could never have been trained or produced.
static bool fit_to_embedding(const SourceFolder *folder, uint64_t size, Vocabulary *vocabulary) {
    Tally dropped = {0};
    for (size_t id = size; id < vocabulary->tokens.count; id++) {
        const Token *token = &vocabulary->tokens.items[id];
        if (token->kind != KIND_NONE && !token->added)
            FAIL(folder->error,
                 "%s: the tokenizer has %zu tokens and the embedding only %" PRIu64
                 " rows; they are not from one model",
                 folder->path, vocabulary->tokens.count, size);
        if (token->added)
            tally_add(&dropped, token->text);
    }
    vocabulary->tokens.count = min_u64(vocabulary->tokens.count, size);
    for (uint64_t id = 0; id < size; id++) {
        if (id < vocabulary->tokens.count && *vocabulary->tokens.items[id].text)
            continue;
        TRY(put_filler(vocabulary, id, folder->error));
    }
    TRY(notes_add_tally(folder->notes, NOTE_WARNING, dropped,
                        "added tokens without a row in the embedding are left out", folder->error));
    return drop_unloadable(folder, vocabulary);
}

// llama.cpp marks the starts of words where WordPiece marks their continuations.
static const char *token_text(const Vocabulary *vocabulary, const Token *token, Error *error) {
    if (vocabulary->family != FAMILY_WORDPIECE || token->added)
        return token->text;
    return text_starts_with(token->text, "##") ? token->text + 2
                                               : arena_format(vocabulary->arena, error, SPACE_MARK "%s", token->text);
}

static bool write_merges(const SourceFolder *folder, const Vocabulary *vocabulary) {
    StringList merges = {ARENA_NEW(vocabulary->arena, const char *, vocabulary->merges.count, folder->error),
                         vocabulary->merges.count};
    TRY(merges.items);
    for (size_t i = 0; i < merges.count; i++) {
        const Merge *merge = &vocabulary->merges.items[i];
        if (strchr(merge->left, ' ') || strchr(merge->right, ' '))
            FAIL(folder->error, "%s: the merge of '%s' and '%s' is not byte-level", folder->path, merge->left,
                 merge->right);
        TRY(merges.items[i] = arena_format(vocabulary->arena, folder->error, "%s %s", merge->left, merge->right));
    }
    return metadata_set_strings(folder->arena, &folder->model->metadata, "tokenizer.ggml.merges", &merges,
                                folder->error);
}

static bool write_tokens(const SourceFolder *folder, const Vocabulary *vocabulary, const char *pre_tokenizer) {
    static const char *const models[] = {
        [FAMILY_BYTE_LEVEL] = "gpt2", [FAMILY_SENTENCEPIECE] = "llama", [FAMILY_WORDPIECE] = "bert"};
    Arena *arena = folder->arena;
    Error *error = folder->error;
    Metadata *metadata = &folder->model->metadata;
    const size_t count = vocabulary->tokens.count;
    StringList texts = {ARENA_NEW(vocabulary->arena, const char *, count, error), count};
    float *scores = ARENA_NEW(vocabulary->arena, float, count, error);
    int32_t *kinds = ARENA_NEW(vocabulary->arena, int32_t, count, error);
    TRY(texts.items && scores && kinds);
    for (size_t id = 0; id < count; id++) {
        TRY(texts.items[id] = token_text(vocabulary, &vocabulary->tokens.items[id], error));
        scores[id] = vocabulary->tokens.items[id].score;
        kinds[id] = (int32_t)vocabulary->tokens.items[id].kind;
    }
    TRY(metadata_set_string(arena, metadata, "tokenizer.ggml.model", models[vocabulary->family], error) &&
        metadata_set_string(arena, metadata, "tokenizer.ggml.pre", pre_tokenizer, error) &&
        metadata_set_strings(arena, metadata, "tokenizer.ggml.tokens", &texts, error) &&
        metadata_set(arena, metadata, "tokenizer.ggml.token_type",
                     (Value){VALUE_ARRAY, VALUE_I32, count, (const char *)kinds, 4 * count}, error));
    if (vocabulary->family != FAMILY_SENTENCEPIECE)
        return vocabulary->family == FAMILY_WORDPIECE || write_merges(folder, vocabulary);
    return metadata_set(arena, metadata, "tokenizer.ggml.scores",
                        (Value){VALUE_ARRAY, VALUE_F32, count, (const char *)scores, 4 * count}, error) &&
           metadata_set_number(arena, metadata, "tokenizer.ggml.add_space_prefix", VALUE_BOOL,
                               vocabulary->adds_space_prefix, error);
}

static bool convert(const SourceFolder *folder, const cJSON *model_config, uint64_t size, const char *pre_tokenizer,
                    Vocabulary *vocabulary) {
    const cJSON *config = NULL;
    const char *recognised = NULL;
    TRY(source_json(folder, "tokenizer_config.json", &config) && read_base(folder, vocabulary));
    if (!vocabulary->settings)
        vocabulary->adds_space_prefix = json_flag(config, "add_prefix_space", vocabulary->adds_space_prefix);
    if (!tokenizer_rules_recognise(vocabulary, &recognised, folder->error) && !pre_tokenizer)
        FAIL_WITHIN(folder->error, "%s", source_path(folder, "tokenizer.json"));
    return add_tokens(folder, config, vocabulary) && fit_to_embedding(folder, size, vocabulary) &&
           write_tokens(folder, vocabulary, pre_tokenizer ? pre_tokenizer : recognised) &&
           special_tokens_write(folder, vocabulary, config, model_config) && chat_templates_write(folder, config);
}

bool vocabulary_write(const SourceFolder *folder, const cJSON *model_config, uint64_t size, const char *pre_tokenizer) {
    Arena scratch = {0};
    const bool ok = convert(folder, model_config, size, pre_tokenizer, &(Vocabulary){&scratch});
    arena_free(&scratch);
    return ok;
}

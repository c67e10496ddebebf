// Recognises tokenizer.json's normalizer and pre-tokenizer by what they do.
#include "tokenizer/tokens.h"

#include "tokenizer/splitters.h"

static bool is_type(const cJSON *step, const char *type) { return text_equals(json_string(step, "type"), type); }

// A sequence's first step, or the one step itself.
static const cJSON *first_step(const cJSON *rule, const char *list) {
    return is_type(rule, "Sequence") ? cJSON_GetArrayItem(json_get(rule, list), 0) : rule;
}
// NOLINTBEGIN(bugprone-macro-parentheses): it declares `step`
#define EACH_STEP(step, rule, list) \
    for (const cJSON *step = first_step(rule, list); step; (step) = (step) == (rule) ? NULL : (step)->next)
// NOLINTEND(bugprone-macro-parentheses)

// The expression whose matches the step cuts out: empty if it cuts nothing, and NULL if it does something else.
static const char *split_of(const cJSON *step) {
    if (is_type(step, "ByteLevel") && !json_flag(step, "add_prefix_space", true))
        return json_flag(step, "use_regex", true) ? GPT2_SPLIT : "";
    if (is_type(step, "Digits") && json_flag(step, "individual_digits", false))
        return "\\p{N}";
    const char *expression = json_string(json_get(step, "pattern"), "Regex");
    expression = text_starts_with(expression, LISTED_LETTERS_START) ? CASED_LETTERS : expression;
    const bool keeps_matches =
        text_equals(json_string(step, "behavior"), json_flag(step, "invert", false) ? "Removed" : "Isolated");
    return is_type(step, "Split") && keeps_matches && *expression ? expression : NULL;
}

static bool splits_like(const cJSON *rule, const Splitter *splitter) {
    const char *const *expected = splitter->splits;
    bool byte_level = false;
    EACH_STEP(step, rule, "pretokenizers") {
        const char *split = split_of(step);
        TRY(split && (!*split || (*expected && text_equals(split, *expected++))));
        byte_level |= is_type(step, "ByteLevel");
    }
    return byte_level && !*expected;
}

// Where llama.cpp has only one form of a split, the treatment of whole words does not decide. For a vocabulary that
// its own merges built, it makes no difference.
static const char *byte_level_name(const cJSON *settings) {
    const bool whole_words = json_flag(json_get(settings, "model"), "ignore_merges", false);
    const char *name = NULL;
    size_t count = 0;
    const Splitter *splitters = splitter_list(&count);
    for (size_t i = 0; i < count; i++)
        if (splits_like(json_get(settings, "pre_tokenizer"), &splitters[i]) &&
            (!name || splitters[i].whole_words == whole_words))
            name = splitters[i].name;
    return name;
}

// Models that ask for NFC get it from nearly all text anyway.
static bool leaves_text_alone(const cJSON *normalizer) {
    EACH_STEP(step, normalizer, "normalizers") { TRY(is_type(step, "NFC")); }
    return true;
}

static bool only_marks_spaces(const cJSON *rule, const char *list, bool *adds_prefix) {
    EACH_STEP(step, rule, list) {
        const bool on_spaces = text_equals(json_string(json_get(step, "pattern"), "String"), " ");
        const bool prepends = is_type(step, "Prepend") && text_equals(json_string(step, "prepend"), SPACE_MARK);
        const bool metaspace = is_type(step, "Metaspace") && text_equals(json_string(step, "replacement"), SPACE_MARK);
        const bool replaces =
            is_type(step, "Replace") && on_spaces && text_equals(json_string(step, "content"), SPACE_MARK);
        TRY(prepends || metaspace || replaces ||
            (is_type(step, "Split") && on_spaces)); // no spaces are left to split at
        *adds_prefix |= prepends || (metaspace && json_flag(step, "add_prefix_space", true) &&
                                     !text_equals(json_string(step, "prepend_scheme"), "never"));
    }
    return true;
}

static bool is_uncased_bert(const cJSON *settings) {
    const cJSON *normalizer = json_get(settings, "normalizer");
    return is_type(normalizer, "BertNormalizer") && json_flag(normalizer, "lowercase", true) &&
           json_flag(normalizer, "strip_accents", true) && json_flag(normalizer, "handle_chinese_chars", true) &&
           is_type(json_get(settings, "pre_tokenizer"), "BertPreTokenizer") &&
           text_equals(json_string(json_get(settings, "model"), "continuing_subword_prefix"), "##");
}

bool tokenizer_rules_recognise(Vocabulary *vocabulary, const char **name, Error *error) {
    const cJSON *settings = vocabulary->settings, *model = json_get(settings, "model");
    const cJSON *normalizer = json_get(settings, "normalizer"), *pre_tokenizer = json_get(settings, "pre_tokenizer");
    bool known = !settings;
    *name = "default";
    if (settings && vocabulary->family == FAMILY_SENTENCEPIECE) {
        vocabulary->adds_space_prefix = false;
        known = only_marks_spaces(normalizer, "normalizers", &vocabulary->adds_space_prefix) &&
                only_marks_spaces(pre_tokenizer, "pretokenizers", &vocabulary->adds_space_prefix);
    } else if (vocabulary->family == FAMILY_WORDPIECE) {
        known = is_uncased_bert(settings);
    } else if (vocabulary->family == FAMILY_BYTE_LEVEL) {
        known = leaves_text_alone(normalizer) && !*json_string(model, "continuing_subword_prefix") &&
                !*json_string(model, "end_of_word_suffix") && (*name = byte_level_name(settings));
    }
    if (!known)
        FAIL(error,
             "llama.cpp has no known equivalent of the normalizer %s with the pre-tokenizer %s; name one with "
             "--pre-tokenizer to convert anyway",
             json_show(vocabulary->arena, normalizer, error), json_show(vocabulary->arena, pre_tokenizer, error));
    return true;
}

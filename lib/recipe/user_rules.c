// Parses and matches rules that a user writes as PATTERN=TYPE.
#include "recipe/user_rules.h"

#include "base/input_file.h"
#include "base/numbers.h"
#include "quants/quants.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MAX_RULE_FILE_BYTES (16 * MIB)
#define BLANKS " \t\v\f"

bool parse_target_type(const char *name, TensorType *type, Error *error) {
    if (type_from_name(name, type) && type_can_encode(*type))
        return true;
    error_set(error, ERROR_USAGE, "'%s' is not a tensor type that can be written; use one of", name);
    for (TensorType other = 0; other < TYPE_COUNT; other++)
        if (type_can_encode(other))
            error_append(error, " %s", type_name(other));
    return false;
}

static void free_pattern(void *pattern) { pcre2_code_free(pattern); }
static void free_match(void *match) { pcre2_match_data_free(match); }

bool user_rules_add(Arena *arena, UserRules *rules, const char *text, Error *error) {
    char *pattern = arena_copy(arena, text, strlen(text), error);
    TRY(pattern);
    char *equals = strrchr(pattern, '=');
    if (equals)
        *equals = '\0';
    pattern = text_trim(pattern);
    if (!equals || !*pattern)
        FAIL_USAGE(error, "the rule '%s' is not of the form PATTERN=TYPE, such as attn_v=q8_0", text);
    UserRule rule = {.text = text};
    if (!parse_target_type(text_trim(equals + 1), &rule.type, error))
        FAIL_WITHIN(error, "the rule '%s'", text);
    int code = 0;
    PCRE2_SIZE offset = 0;
    rule.pattern = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_CASELESS, &code, &offset, NULL);
    if (!rule.pattern) {
        PCRE2_UCHAR cause[256];
        pcre2_get_error_message(code, cause, sizeof cause);
        FAIL_USAGE(error, "the rule '%s' is not a valid regular expression: %s", text, (const char *)cause);
    }
    TRY(arena_defer(arena, free_pattern, rule.pattern, error));
    if (!(rule.match = pcre2_match_data_create(1, NULL)))
        FAIL(error, "out of memory");
    TRY(arena_defer(arena, free_match, rule.match, error));
    TRY_APPEND(arena, rules, error, rule);
    return true;
}

// Blanks around '=' do not end a rule.
static bool add_line(Arena *arena, UserRules *rules, char *line, Error *error) {
    line[strcspn(line, "#")] = '\0';
    StringList words = {0};
    TRY(text_split(arena, line, BLANKS, &words, error));
    for (size_t i = 0; i < words.count;) {
        const char *rule = words.items[i++];
        for (int joined = 0; joined < 2 && i < words.count && (text_ends_with(rule, "=") || *words.items[i] == '=');
             joined++)
            TRY(rule = arena_format(arena, error, "%s%s", rule, words.items[i++]));
        TRY(user_rules_add(arena, rules, rule, error));
    }
    return true;
}

bool user_rules_add_file(Arena *arena, UserRules *rules, const char *path, Error *error) {
    char *rest = input_read_text(arena, path, MAX_RULE_FILE_BYTES, error);
    TRY(rest);
    const size_t before = rules->count;
    for (size_t number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");
        while (line)
            if (!add_line(arena, rules, strsep(&line, "\r"), error))
                FAIL_WITHIN(error, "%s, line %zu", path, number);
    }
    rules->empty_file = rules->count == before ? path : rules->empty_file;
    return true;
}

bool user_rule_matches(const UserRule *rule, const char *name, bool *matches, Error *error) {
    const int result = pcre2_match(rule->pattern, (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0, 0, rule->match, NULL);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        FAIL_USAGE(error, "the rule '%s' takes too long to match; simplify it", rule->text);
    *matches = result >= 0;
    return true;
}

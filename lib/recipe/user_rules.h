// Rules that a user writes as PATTERN=TYPE.
#pragma once

#include "base/text.h"
#include "quants/types.h"

typedef struct {
    const char *text; // as typed
    TensorType type;
    void *pattern, *match;
} UserRule;

typedef struct {
    UserRule *items;
    size_t count;
    const char *empty_file; // one that held no rule
} UserRules;

// For a type that tensors can be converted to.
bool parse_target_type(const char *name, TensorType *type, Error *error);
// The pattern is a regular expression that may match anywhere in a name, in any letter case.
bool user_rules_add(Arena *arena, UserRules *rules, const char *text, Error *error);
// Rules are separated by white space, and # starts a comment.
bool user_rules_add_file(Arena *arena, UserRules *rules, const char *path, Error *error);
bool user_rule_matches(const UserRule *rule, const char *name, bool *matches, Error *error);

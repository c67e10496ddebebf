// Applies the rules of an architecture to one module.
#include "import/modules.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// The patterns are our own and short, so the name fits.
ModuleName module_name(const char *pattern, uint64_t layer, uint64_t expert) {
    ModuleName name;
    char *end = name.text;
    for (; *pattern && *pattern != '|'; pattern++) {
        if (*pattern != '{') {
            *end++ = *pattern;
            continue;
        }
        end += sprintf(end, "%" PRIu64, pattern[1] == 'L' ? layer : expert);
        pattern += strlen("L}");
    }
    *end = '\0';
    return name;
}

const char *module_next_alternative(const char *pattern) {
    const char *bar = strchr(pattern, '|');
    return bar ? bar + 1 : NULL;
}

bool module_is_present(const ModuleRule *rule, const uint64_t sizes[SIZE_COUNT]) {
    return sizes[rule->rows] && (!rule->columns || sizes[rule->columns]) && (!rule->needs || sizes[rule->needs]) &&
           (!strstr(rule->source, "{E}") || sizes[SIZE_EXPERTS]);
}

Shape module_stored_shape(const ModuleRule *rule, const uint64_t sizes[SIZE_COUNT]) {
    const uint64_t rows = sizes[rule->rows], columns = sizes[rule->columns];
    if (rule->columns == SIZE_NONE)
        return (Shape){1, {rows}};
    return rule->transform == TRANSPOSED ? (Shape){2, {rows, columns}} : (Shape){2, {columns, rows}};
}

const Architecture *architecture_named(const char *name) {
    size_t count = 0;
    for (const Architecture *entry = architecture_list(&count), *end = entry + count; entry < end; entry++)
        if (text_equals(entry->name, name))
            return entry;
    return NULL;
}

static bool pattern_fits(const char *pattern, const char *module, ModuleMatch *match) {
    match->is_expert = false;
    for (; *pattern && *pattern != '|'; pattern++) {
        if (*pattern != '{') {
            TRY(*pattern == *module++);
            continue;
        }
        char *end = NULL;
        TRY(*module >= '0' && *module <= '9');
        match->is_expert = pattern[1] == 'E';
        *(match->is_expert ? &match->expert : &match->layer) = strtoull(module, &end, 10);
        module = end;
        pattern += strlen("L}");
    }
    return !*module;
}

ModuleMatch module_match(const char *architecture, const char *module) {
    size_t count = 0;
    ModuleMatch match = {0};
    const Architecture *all = text_equals(architecture, "clip") ? tower_list(&count) : architecture_list(&count);
    for (const Architecture *entry = all; entry < all + count; entry++)
        for (size_t list = 0; list < MAX_RULE_LISTS && text_equals(entry->name, architecture); list++)
            for (match.rule = entry->modules[list]; match.rule && match.rule->source; match.rule++)
                for (const char *source = match.rule->source; source; source = module_next_alternative(source))
                    if (pattern_fits(source, module, &match))
                        return match;
    return (ModuleMatch){0};
}

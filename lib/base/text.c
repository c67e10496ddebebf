// Strings and the numbers that people type.
#include "base/text.h"

#include "base/numbers.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

bool text_ends_with(const char *text, const char *end) {
    const size_t length = strlen(text), end_length = strlen(end);
    return length >= end_length && text_equals(text + length - end_length, end);
}

char *text_trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]); end--)
        end[-1] = '\0';
    return text;
}

bool text_split(Arena *arena, const char *text, const char *separators, StringList *parts, Error *error) {
    char *rest = arena_copy(arena, text, strlen(text), error);
    TRY(rest);
    while (rest) {
        const char *part = text_trim(strsep(&rest, separators));
        if (*part)
            TRY_APPEND(arena, parts, error, part);
    }
    return true;
}

bool text_to_count(const char *text, uint64_t *count) {
    char *end = NULL;
    errno = 0;
    *count = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

SizeText text_from_size(uint64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1000;
    SizeText size;
    snprintf(size.text, sizeof size.text, "%.3g %s", value, units[unit]);
    return size;
}

// Parses metadata values.
#include "gguf/value_text.h"

#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

static bool parse_integer(ValueType type, const char *text, uint64_t *bits) {
    const bool negative = *text == '-', is_signed = value_traits(type)->class == CLASS_SIGNED;
    uint64_t magnitude = 0;
    TRY(text_to_count(text + (negative || *text == '+'), &magnitude));
    const uint64_t largest = UINT64_MAX >> (64 - 8 * value_traits(type)->size + is_signed);
    *bits = negative ? -magnitude : magnitude;
    return negative ? magnitude <= (is_signed ? largest + 1 : 0) : magnitude <= largest;
}

static bool parse_float(ValueType type, const char *text, uint64_t *bits) {
    char *end = NULL;
    errno = 0;
    const float narrow = type == VALUE_F32 ? strtof(text, &end) : 0;
    const double wide = type == VALUE_F32 ? narrow : strtod(text, &end);
    memcpy(bits, type == VALUE_F32 ? (const void *)&narrow : &wide, value_traits(type)->size);
    return *text && !*end && isfinite(wide) && !(errno == ERANGE && wide == 0);
}

static bool parse_bool(const char *text, uint64_t *bits) {
    *bits = strcasecmp(text, "true") == 0 || text_equals(text, "1");
    return *bits || strcasecmp(text, "false") == 0 || text_equals(text, "0");
}

static bool parse_fixed_size(ValueType type, const char *text, uint64_t *bits) {
    if (type == VALUE_BOOL)
        return parse_bool(text, bits);
    return value_traits(type)->class == CLASS_FLOAT ? parse_float(type, text, bits) : parse_integer(type, text, bits);
}

bool value_parse(Arena *arena, ValueType type, const char *text, Value *value, Error *error) {
    char *copy = arena_copy(arena, text, strlen(text), error);
    TRY(copy);
    *value = (Value){type, .bytes = copy, .size = strlen(copy)};
    if (type == VALUE_STRING)
        return true;
    uint64_t bits = 0;
    if (!parse_fixed_size(type, text_trim(copy), &bits))
        FAIL_USAGE(error, "'%s' is not a value that %s can hold", text, value_traits(type)->name);
    value->size = value_traits(type)->size;
    return (value->bytes = arena_copy(arena, &bits, value->size, error)) != NULL;
}

static ValueType usual_integer_type(const char *text) {
    uint64_t bits = 0;
    if (parse_integer(VALUE_U32, text, &bits))
        return VALUE_U32;
    if (parse_integer(VALUE_I32, text, &bits))
        return VALUE_I32;
    return *text == '-' ? VALUE_I64 : VALUE_U64;
}

bool value_type_from_name(const char *name, const Value *existing, const char *text, ValueType *type) {
    const ValueClass class = existing ? value_traits(existing->type)->class : CLASS_ARRAY;
    if (strcasecmp(name, "int") == 0) {
        *type = class == CLASS_SIGNED || class == CLASS_UNSIGNED ? existing->type : usual_integer_type(text);
        return true;
    }
    if (strcasecmp(name, "float") == 0) {
        *type = class == CLASS_FLOAT ? existing->type : VALUE_F32;
        return true;
    }
    for (*type = 0; *type < VALUE_TYPE_COUNT; ++*type)
        if (*type != VALUE_ARRAY && strcasecmp(name, value_traits(*type)->name) == 0)
            return true;
    return false;
}

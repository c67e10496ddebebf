// Parses metadata values.
#include "gguf/value_text.h"

#include "base/json.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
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

static bool parse_scalar(ValueType type, const char *text, char *bytes, Error *error) {
    char trimmed[128];
    uint64_t bits = 0;
    const bool fits = (size_t)snprintf(trimmed, sizeof trimmed, "%s", text) < sizeof trimmed;
    if (!fits || !parse_fixed_size(type, text_trim(trimmed), &bits))
        FAIL_USAGE(error, "'%s' is not a value that %s can hold", text, value_traits(type)->name);
    memcpy(bytes, &bits, value_traits(type)->size);
    return true;
}

// A number may also be quoted, which is the only exact way to write one beyond 2^53.
static bool parse_element(ValueType type, const cJSON *item, char **end, Error *error) {
    if (type == VALUE_STRING && cJSON_IsString(item)) {
        const uint64_t length = strlen(item->valuestring);
        *end = mempcpy(mempcpy(*end, &length, sizeof length), item->valuestring, length);
        return true;
    }
    char number[32];
    snprintf(number, sizeof number, "%.17g", item->valuedouble);
    const char *text = cJSON_IsNumber(item) ? number : cJSON_GetStringValue(item);
    if (cJSON_IsBool(item))
        text = cJSON_IsTrue(item) ? "true" : "false";
    if (!text || type == VALUE_STRING)
        FAIL_USAGE(error, "it is not of type %s", value_traits(type)->name);
    if (value_traits(type)->class != CLASS_FLOAT && fabs(item->valuedouble) >= 0x1p53)
        FAIL_USAGE(error, "put quotes around a number this large");
    *end += value_traits(type)->size;
    return parse_scalar(type, text, *end - value_traits(type)->size, error);
}

static bool parse_array(Arena *arena, const char *text, Value *value, Error *error) {
    if (value->element_type == VALUE_ARRAY)
        FAIL_USAGE(error, "nested arrays cannot be set");
    const cJSON *array = json_parse(arena, text, "", error);
    if (!array || !cJSON_IsArray(array))
        FAIL_USAGE(error, "an array is written in JSON, as in [1, 2] or [\"a\", \"b\"]");
    for (const char *escape = text; (escape = strchr(escape, '\\')); escape += 2)
        if (text_starts_with(escape, "\\u0000")) // cJSON would cut the string there
            FAIL_USAGE(error, "a string cannot hold \\u0000");
    char *bytes = ARENA_NEW(arena, char, strlen(text) + 8 * (size_t)cJSON_GetArraySize(array), error), *end = bytes;
    TRY(bytes);
    size_t count = 0;
    for (const cJSON *item = array->child; item; item = item->next, count++)
        if (!parse_element(value->element_type, item, &end, error))
            FAIL_WITHIN(error, "element %zu", count);
    *value = (Value){VALUE_ARRAY, value->element_type, count, bytes, (size_t)(end - bytes)};
    return true;
}

bool value_parse(Arena *arena, const char *text, Value *value, Error *error) {
    if (value->type == VALUE_ARRAY)
        return parse_array(arena, text, value, error);
    if (value->type == VALUE_STRING) {
        *value = (Value){VALUE_STRING, .bytes = text, .size = strlen(text)};
        return true;
    }
    char *bytes = ARENA_NEW(arena, char, sizeof(uint64_t), error);
    *value = (Value){value->type, .bytes = bytes, .size = value_traits(value->type)->size};
    return bytes && parse_scalar(value->type, text, bytes, error);
}

bool value_text_is_ambiguous(const char *text) {
    Error ignored;
    char bytes[sizeof(uint64_t)];
    return *text == '[' || parse_scalar(VALUE_F64, text, bytes, &ignored) ||
           parse_scalar(VALUE_BOOL, text, bytes, &ignored);
}

static ValueType usual_integer_type(const char *text) {
    uint64_t bits = 0;
    if (parse_integer(VALUE_U32, text, &bits))
        return VALUE_U32;
    if (parse_integer(VALUE_I32, text, &bits))
        return VALUE_I32;
    return *text == '-' ? VALUE_I64 : VALUE_U64;
}

static bool is_named(const char *text, const char *name) {
    const size_t length = strlen(name);
    return strncasecmp(text, name, length) == 0 && (text[length] == ':' || text_starts_with(text + length, "[]:"));
}

// VALUE_ARRAY if there is none.
static ValueType exact_type(const char *text) {
    for (ValueType type = 0; type < VALUE_TYPE_COUNT; type++)
        if (is_named(text, value_traits(type)->name))
            return type;
    return VALUE_ARRAY;
}

const char *value_skip_type(const char *text) {
    const bool typed = is_named(text, "int") || is_named(text, "float") || exact_type(text) != VALUE_ARRAY;
    return typed ? strchr(text, ':') + 1 : text;
}

Value value_stated_form(const char *typed_text, const Value *existing, const char *text) {
    const bool is_array = strchr(typed_text, ':')[-1] == ']';
    ValueType before = VALUE_STRING, type = exact_type(typed_text);
    if (existing)
        before = existing->type == VALUE_ARRAY ? existing->element_type : existing->type;
    const ValueClass class = value_traits(before)->class;
    if (is_named(typed_text, "float"))
        type = class == CLASS_FLOAT ? before : VALUE_F32;
    else if (is_named(typed_text, "int") && (class == CLASS_SIGNED || class == CLASS_UNSIGNED))
        type = before;
    else if (is_named(typed_text, "int"))
        type = is_array ? VALUE_I32 : usual_integer_type(text);
    return is_array ? (Value){VALUE_ARRAY, type} : (Value){type};
}

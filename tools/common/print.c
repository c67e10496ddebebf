// Printing that is safe for text from files.
#include "common/print.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

// Gives -1 for a byte that starts no valid character.
static size_t next_character(const char *text, size_t size, utf8proc_int32_t *character) {
    const utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)size, character);
    return length > 0 ? (size_t)length : 1;
}

int print_escaped(FILE *stream, const char *text, size_t size) {
    int printed = 0;
    for (size_t i = 0, length = 0; i < size; i += length) {
        utf8proc_int32_t character = 0;
        length = next_character(text + i, size - i, &character);
        const utf8proc_category_t category = utf8proc_category(character);
        if (character == '\n')
            printed += fprintf(stream, "\\n");
        else if (character < 0 || (length == 1 && category == UTF8PROC_CATEGORY_CC))
            printed += fprintf(stream, "\\x%02x", (unsigned char)text[i]);
        else if (category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF)
            printed += fprintf(stream, "\\u%04x", (unsigned)character);
        else
            printed += (int)fwrite(text + i, length, 1, stream);
    }
    return printed;
}

const char *escaped_text(Arena *arena, const char *text, Error *error) {
    char *escaped = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&escaped, &size);
    if (stream)
        print_escaped(stream, text, strlen(text));
    if (!stream || fclose(stream))
        FAIL(error, "out of memory");
    return arena_defer(arena, free, escaped, error) ? escaped : NULL;
}

void print_line(FILE *stream, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *line = NULL;
    const int size = vasprintf(&line, format, arguments);
    va_end(arguments);
    if (size >= 0) {
        print_escaped(stream, line, (size_t)size);
        free(line);
    }
    fputc('\n', stream);
}

cJSON *json_text(const char *text, size_t size) {
    char *valid = cJSON_malloc(3 * size + 1), *end = valid;
    for (size_t i = 0, length = 0; i < size; i += length) {
        utf8proc_int32_t character = 0;
        length = next_character(text + i, size - i, &character);
        end += utf8proc_encode_char(character > 0 ? character : 0xfffd, (utf8proc_uint8_t *)end);
    }
    *end = '\0';
    cJSON *string = cJSON_CreateString(valid);
    cJSON_free(valid);
    return string;
}

cJSON *json_unsigned(uint64_t number) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    return cJSON_CreateRaw(digits);
}

void json_add_text(cJSON *object, const char *key, const char *text) {
    cJSON_AddItemToObject(object, key, json_text(text, strlen(text)));
}

void json_add_unsigned(cJSON *object, const char *key, uint64_t number) {
    cJSON_AddItemToObject(object, key, json_unsigned(number));
}

cJSON *json_append_object(cJSON *array) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

void json_add_texts(cJSON *object, const char *key, const StringList *texts) {
    cJSON *array = cJSON_AddArrayToObject(object, key);
    for (size_t i = 0; i < texts->count; i++)
        cJSON_AddItemToArray(array, json_text(texts->items[i], strlen(texts->items[i])));
}

// cJSON escapes the C0 controls but not the C1 controls, which some terminals also obey.
void json_print(cJSON *json) {
    char *text = cJSON_Print(json);
    for (const unsigned char *byte = (const unsigned char *)text; byte && *byte; byte++) {
        if (byte[0] == 0xc2 && byte[1] < 0xa0)
            printf("\\u%04x", *++byte);
        else
            putchar_unlocked(*byte);
    }
    putchar('\n');
    cJSON_free(text);
    cJSON_Delete(json);
}

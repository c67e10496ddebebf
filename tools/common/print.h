// Printing that is safe for text from files.
#pragma once

#include "base/text.h"

#include <cJSON.h>
#include <stdint.h>
#include <stdio.h>

// Control characters and invalid UTF-8 are shown as escapes. Returns the number of characters printed.
int print_escaped(FILE *stream, const char *text, size_t size);
const char *escaped_text(Arena *arena, const char *text, Error *error);
// Formats, escapes and ends the line.
void print_line(FILE *stream, const char *format, ...) PRINTF_LIKE(2);

// Invalid UTF-8 becomes U+FFFD, which keeps the JSON valid.
cJSON *json_text(const char *text, size_t size);
// Exact, where a double would not be.
cJSON *json_unsigned(uint64_t number);
void json_add_text(cJSON *object, const char *key, const char *text);
void json_add_unsigned(cJSON *object, const char *key, uint64_t number);
cJSON *json_append_object(cJSON *array);
void json_add_texts(cJSON *object, const char *key, const StringList *texts);
// Prints to stdout, and deletes it.
void json_print(cJSON *json);

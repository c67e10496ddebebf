// Errors as values. A function that can fail takes an Error and returns false or NULL.
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

typedef enum { ERROR_FAILED, ERROR_USAGE, ERROR_CANCELLED } ErrorKind;

typedef struct {
    ErrorKind kind;
    char message[2048];
} Error;

void error_set(Error *error, ErrorKind kind, const char *format, ...) PRINTF_LIKE(3);
// Ends the message with the text of errno.
void error_set_system(Error *error, const char *format, ...) PRINTF_LIKE(2);
// Puts "context: " before the message.
void error_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2);
void error_append(Error *error, const char *format, ...) PRINTF_LIKE(2);

// Each of these returns from the calling function. Zero serves as both false and NULL.
#define RETURN_FAILURE_AFTER(statement) \
    do {                                \
        statement;                      \
        return 0;                       \
    } while (0)
#define FAIL(error, ...) RETURN_FAILURE_AFTER(error_set(error, ERROR_FAILED, __VA_ARGS__))
#define FAIL_USAGE(error, ...) RETURN_FAILURE_AFTER(error_set(error, ERROR_USAGE, __VA_ARGS__))
#define FAIL_SYSTEM(error, ...) RETURN_FAILURE_AFTER(error_set_system(error, __VA_ARGS__))
#define FAIL_WITHIN(error, ...) RETURN_FAILURE_AFTER(error_prefix(error, __VA_ARGS__))
#define TRY(result)    \
    do {               \
        if (!(result)) \
            return 0;  \
    } while (0)

// Small integer helpers.
#pragma once

#include <stdbool.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "file fields are read in the host's byte order");

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)

static inline uint64_t min_u64(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t max_u64(uint64_t a, uint64_t b) { return a > b ? a : b; }
static inline uint64_t divide_up(uint64_t value, uint64_t unit) { return value / unit + (value % unit != 0); }
static inline uint64_t round_up(uint64_t value, uint64_t unit) { return divide_up(value, unit) * unit; }
static inline uint64_t align_up(uint64_t value, uint64_t power_of_two) {
    return (value + power_of_two - 1) & -power_of_two;
}

// False if the product does not fit a signed 64-bit size, which is the limit of files and of GGUF.
static inline bool checked_multiply(uint64_t a, uint64_t b, uint64_t *product) {
    return !__builtin_mul_overflow(a, b, product) && *product <= INT64_MAX;
}

// What the unit tests share. They run from the repository's root.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../support/random.h"
#include "base/input_file.h"
#include "base/numbers.h"
#include "quants/quants.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static Arena arena;
static Error error;

#define assert_ok(result)                  \
    do {                                   \
        if (!(result))                     \
            fail_msg("%s", error.message); \
    } while (0)

#define assert_fails_with(result, text)                           \
    do {                                                          \
        assert_false(result);                                     \
        if (!strstr(error.message, text))                         \
            fail_msg("'%s' is not in '%s'", text, error.message); \
    } while (0)

#define FOR_SUPPORTED_ISAS(isa) for (Isa isa = 0; (isa) < ISA_COUNT && isa_supported(isa); (isa)++)
#define FOR_QUANTIZED_TYPES(type)                            \
    for (TensorType type = 0; (type) < TYPE_COUNT; (type)++) \
        if (type_can_encode(type) && type_is_quantized(type))
#define NEW(Type, count) ARENA_NEW(&arena, Type, count, &error)

static inline int free_arena(void **state) {
    arena_free(&arena);
    return 0;
}
#define TEST(function) cmocka_unit_test_teardown(function, free_arena)

static inline InputFile *file_holding(const void *bytes, size_t size) {
    const int descriptor = memfd_create("test", 0);
    assert_int_equal(write(descriptor, bytes, size), size);
    InputFile *file = input_open(&arena, arena_format(&arena, &error, "/proc/self/fd/%d", descriptor), &error);
    close(descriptor);
    assert_ok(file);
    return file;
}

static inline float *random_weights(size_t rows, size_t columns) {
    float *values = NEW(float, rows *columns);
    for (size_t i = 0; i < rows * columns; i++)
        values[i] = random_weight(1, i / columns, i % columns);
    return values;
}

static inline float *random_importances(size_t count) {
    float *importance = NEW(float, count);
    for (size_t i = 0; i < count; i++)
        importance[i] = random_importance(1, i);
    return importance;
}

static inline uint8_t *encoded(Isa isa, EncodeTask task) {
    size_t bad = 0;
    task.encoded = NEW(uint8_t, type_bytes(task.type, task.rows * task.columns));
    if (!quant_encode(isa, &task, &bad))
        fail_msg("%s refused %g", type_name(task.type), task.values[bad]);
    return task.encoded;
}

static inline float *decoded(Isa isa, TensorType type, const void *bytes, size_t count) {
    float *values = NEW(float, count);
    quant_decode(isa, type, bytes, values, count);
    return values;
}

static inline Isa best_isa(void) {
    Isa isa = ISA_portable;
    assert_ok(isa_choose(&isa, &error));
    return isa;
}

// The importance-weighted squared error of `result`, as a share of the task's values.
static inline double error_share(EncodeTask task, const float *result) {
    double squares = 0, errors = 0;
    for (size_t i = 0; i < task.rows * task.columns; i++) {
        const double weight = task.importance ? task.importance[i % task.columns] : 1, value = task.values[i];
        squares += weight * value * value;
        errors += weight * (value - result[i]) * (value - result[i]);
    }
    return errors / squares;
}

static inline float *round_trip(EncodeTask task) {
    return decoded(best_isa(), task.type, encoded(best_isa(), task), task.rows * task.columns);
}

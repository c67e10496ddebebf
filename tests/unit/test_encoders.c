// Properties that every encoder must have.
#include "unit.h"

#include <float.h>

enum { ROWS = 19, COLUMNS = 512, COUNT = ROWS * COLUMNS };

// One row of each awkward kind, and ordinary rows after them.
static float *degenerate_weights(void) {
    float *values = random_weights(ROWS, COLUMNS);
    for (size_t i = 0; i < COLUMNS; i++) {
        const float x = values[i];
        const float kinds[] = {0,
                               -0.0F,
                               1,
                               -3,
                               x * 1e-38F,
                               x * 1e-20F,
                               x * 1e-6F,
                               x * 1e3F,
                               fabsf(x),
                               -fabsf(x),
                               100 + x * 1e-3F,
                               i == 7 ? 2000 : x,
                               i % 40 ? 0 : x,
                               FLT_TRUE_MIN,
                               i < 32 ? x : x * 1e-30F};
        for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
            values[kind * COLUMNS + i] = kinds[kind];
    }
    return values;
}

static float *extreme_importance(int kind) {
    float *importance = NEW(float, COLUMNS);
    for (size_t i = 0; i < COLUMNS; i++) {
        const float kinds[] = {0, powf(10, (float)(random_bits(2, i) % 31) - 15), i % 100 ? FLT_TRUE_MIN : FLT_MAX};
        importance[i] = kinds[kind];
    }
    return importance;
}

static void assert_same_on_every_isa(EncodeTask task) {
    const uint8_t *expected = encoded(ISA_portable, task);
    for (Isa isa = ISA_portable + 1; isa < ISA_COUNT && isa_supported(isa); isa++)
        if (memcmp(encoded(isa, task), expected, type_bytes(task.type, task.rows * task.columns)) != 0)
            fail_msg("%s at effort %d differs on %s", type_name(task.type), task.effort, isa_name(isa));
}

static void bytes_are_the_same_on_every_instruction_set(void **state) {
    const float *values = degenerate_weights();
    FOR_QUANTIZED_TYPES(type) {
        assert_same_on_every_isa((EncodeTask){type, EFFORT_FAST, values, ROWS, COLUMNS, extreme_importance(1)});
        assert_same_on_every_isa((EncodeTask){type, EFFORT_NORMAL, values, ROWS, COLUMNS});
        assert_same_on_every_isa(
            (EncodeTask){type, EFFORT_THOROUGH, values, ROWS, COLUMNS, random_importances(COLUMNS)});
    }
}

static void a_row_does_not_depend_on_its_neighbours(void **state) {
    enum { WIDE = 4096 + 512 };
    const float *values = random_weights(3, WIDE), *importance = random_importances(WIDE);
    FOR_QUANTIZED_TYPES(type) {
        const uint8_t *whole = encoded(best_isa(), (EncodeTask){type, EFFORT_FAST, values, 3, WIDE, importance});
        const EncodeTask end = {type, EFFORT_FAST, values + 3 * WIDE - 768, 1, 768, importance + WIDE - 768};
        assert_memory_equal(whole + type_bytes(type, 3 * WIDE - 768), encoded(best_isa(), end), type_bytes(type, 768));
    }
}

static void a_large_aligned_output_decodes_like_any_other(void **state) {
    enum { LARGE = 2 * 1024 * 1024 + 96 };
    static _Alignas(64) float aligned[LARGE], unaligned[LARGE + 1];
    const uint8_t *bytes = encoded(best_isa(), (EncodeTask){TYPE_Q5_1, 0, random_weights(1, LARGE), 1, LARGE});
    FOR_SUPPORTED_ISAS(isa) {
        quant_decode(isa, TYPE_Q5_1, bytes, aligned, LARGE);
        quant_decode(isa, TYPE_Q5_1, bytes, unaligned + 1, LARGE);
        assert_memory_equal(aligned, unaligned + 1, sizeof aligned);
    }
}

static void degenerate_input_gives_finite_output_of_its_size(void **state) {
    const float *values = degenerate_weights();
    FOR_QUANTIZED_TYPES(type) {
        for (int kind = 0; kind < 4; kind++) {
            const float *result = round_trip(
                (EncodeTask){type, EFFORT_NORMAL, values, ROWS, COLUMNS, kind < 3 ? extreme_importance(kind) : NULL});
            for (size_t row = 0; row < ROWS; row++) {
                float largest = 0;
                for (size_t i = row * COLUMNS; i < (row + 1) * COLUMNS; i++)
                    largest = fmaxf(largest, fabsf(values[i]));
                for (size_t i = row * COLUMNS; i < (row + 1) * COLUMNS; i++)
                    if (!(fabsf(result[i]) <= (largest > 0 ? 4 * largest + 1e-5F : 0)))
                        fail_msg("%s, importance %d, row %zu: %g became %g", type_name(type), kind, row, values[i],
                                 result[i]);
            }
        }
    }
}

static void more_effort_and_importance_lower_the_error(void **state) {
    const float *values = random_weights(ROWS, COLUMNS), *importance = random_importances(COLUMNS);
    FOR_QUANTIZED_TYPES(type) {
        const EncodeTask judge = {type, EFFORT_NORMAL, values, ROWS, COLUMNS, importance};
        const double normal = error_share(judge, round_trip(judge));
        EncodeTask other = judge;
        other.effort = EFFORT_FAST;
        assert_true(normal <= error_share(judge, round_trip(other)));
        other.effort = EFFORT_THOROUGH;
        assert_true(normal >= error_share(judge, round_trip(other)));
        assert_true(normal < error_share(judge, round_trip((EncodeTask){type, EFFORT_NORMAL, values, ROWS, COLUMNS})));
    }
}

static void ternary_weights_survive_exactly(void **state) {
    float *values = NEW(float, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        // Each block has its own scale and its own share of zeros.
        const float scale = ldexpf((float)(1024 + random_bits(3, i / 256) % 1024), (int)(i / 256 % 20) - 24);
        const uint64_t choice = random_bits(4, i) % (2 + i / 256 * 3);
        values[i] = choice < 2 ? (choice ? scale : -scale) : 0;
    }
    for (Effort effort = 0; effort < EFFORT_COUNT; effort++) {
        assert_memory_equal(round_trip((EncodeTask){TYPE_TQ1_0, effort, values, ROWS, COLUMNS}), values,
                            sizeof(float) * COUNT);
        assert_memory_equal(round_trip((EncodeTask){TYPE_TQ2_0, effort, values, ROWS, COLUMNS, extreme_importance(1)}),
                            values, sizeof(float) * COUNT);
    }
}

static void weights_that_were_mxfp4_survive_exactly(void **state) {
    const float *once =
        round_trip((EncodeTask){TYPE_MXFP4, EFFORT_NORMAL, random_weights(ROWS, COLUMNS), ROWS, COLUMNS});
    for (Effort effort = 0; effort < EFFORT_COUNT; effort++)
        assert_memory_equal(round_trip((EncodeTask){TYPE_MXFP4, effort, once, ROWS, COLUMNS}), once,
                            sizeof(float) * COUNT);
}

static bool refuses(TensorType type, float value, const float *importance) {
    enum { PLACE = 17 * COLUMNS + 300 };
    float *values = random_weights(ROWS, COLUMNS);
    values[PLACE] = value;
    size_t bad = 0;
    const bool ok = quant_encode(
        best_isa(), &(EncodeTask){type, EFFORT_FAST, values, ROWS, COLUMNS, importance, NEW(float, COUNT)}, &bad);
    return !ok && bad == PLACE;
}

static void values_that_do_not_fit_are_pointed_out(void **state) {
    const float bad_values[] = {NAN, INFINITY, -INFINITY, FLT_MAX, -1e20F, 2e13F, -1e9F};
    FOR_QUANTIZED_TYPES(type) {
        for (size_t i = 0; i < COUNT_OF(bad_values) - (type == TYPE_MXFP4); i++) // its scale holds the last
            if (!refuses(type, bad_values[i], NULL) || !refuses(type, bad_values[i], random_importances(COLUMNS)))
                fail_msg("%s accepted %g", type_name(type), bad_values[i]);
    }
    assert_true(refuses(TYPE_F32, NAN, NULL) && refuses(TYPE_BF16, FLT_MAX, NULL) && refuses(TYPE_F16, -65520, NULL));
    assert_false(refuses(TYPE_F32, FLT_MAX, NULL) || refuses(TYPE_BF16, 3e38F, NULL) || refuses(TYPE_F16, 65519, NULL));
}

static void every_half_has_its_value_and_rounds_to_even(void **state) {
    enum { FINITE_HALVES = 0x7c00 };
    uint16_t *halves = NEW(uint16_t, FINITE_HALVES), *even = NEW(uint16_t, FINITE_HALVES);
    float *exact = NEW(float, FINITE_HALVES), *middles = NEW(float, FINITE_HALVES);
    for (int bits = 0; bits < FINITE_HALVES; bits++) {
        const int exponent = bits >> 10 ? (bits >> 10) - 25 : -24, mantissa = bits >> 10 ? 1024 + (bits & 1023) : bits;
        halves[bits] = (uint16_t)bits;
        even[bits] = (uint16_t)(bits + bits % 2);
        exact[bits] = ldexpf((float)mantissa, exponent);
        middles[bits] = ldexpf((float)mantissa + 0.5F, exponent);
    }
    FOR_SUPPORTED_ISAS(isa) {
        assert_memory_equal(decoded(isa, TYPE_F16, halves, FINITE_HALVES), exact, sizeof(float) * FINITE_HALVES);
        assert_memory_equal(encoded(isa, (EncodeTask){TYPE_F16, 0, middles, 1, FINITE_HALVES - 1}), even,
                            sizeof(uint16_t) * (FINITE_HALVES - 1));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(bytes_are_the_same_on_every_instruction_set),   TEST(a_row_does_not_depend_on_its_neighbours),
        TEST(a_large_aligned_output_decodes_like_any_other), TEST(degenerate_input_gives_finite_output_of_its_size),
        TEST(more_effort_and_importance_lower_the_error),    TEST(ternary_weights_survive_exactly),
        TEST(weights_that_were_mxfp4_survive_exactly),       TEST(values_that_do_not_fit_are_pointed_out),
        TEST(every_half_has_its_value_and_rounds_to_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

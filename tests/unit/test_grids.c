// Weights that lie on a grid keep their codes. The grids come from a formula: weight = scale * (code - zero point).
#include "unit.h"

enum { ROWS = 19, COLUMNS = 512, COUNT = ROWS * COLUMNS, BLOCK = 32 };

typedef struct {
    int lowest, highest; // codes
    int zero_spread;     // the zero point is up to this far from the code 0
    float shift;         // of the zero point, in steps
    size_t group;
} Formula;

typedef struct {
    float *exact, *steps, *values; // by weight; the values are rounded to a float type
} Weights;

static float rounded_to(TensorType type, float value) {
    return *round_trip((EncodeTask){.type = type, .values = &value, .rows = 1, .columns = 1});
}

// The spread of the codes varies, so that many blocks lack the extreme ones.
static Weights make_weights(Formula formula, TensorType source, uint64_t seed) {
    const Weights weights = {NEW(float, COUNT), NEW(float, COUNT), NEW(float, COUNT)};
    const float levels = (float)(formula.highest - formula.lowest + 1);
    for (size_t i = 0; i < COUNT; i++) {
        const size_t group = i / formula.group;
        const float scale = rounded_to(TYPE_F16, 0.1F / levels * random_factor(seed, group, 0.5F));
        const int zero =
            (int)(random_bits(seed + 1, group) % (uint64_t)(2 * formula.zero_spread + 1)) - formula.zero_spread;
        const float spread = levels / (float)(4 + i / BLOCK % 3);
        const float code = roundf(spread * random_normal(seed + 2, i));
        const float clipped = fminf(fmaxf(code, (float)formula.lowest), (float)formula.highest);
        weights.steps[i] = scale;
        weights.exact[i] = (group % 2 ? -scale : scale) * (clipped - (float)zero - formula.shift);
        weights.values[i] = rounded_to(source, weights.exact[i]);
    }
    return weights;
}

static EncodeTask task_of(TensorType type, const float *values) {
    return (EncodeTask){.type = type, .values = values, .rows = ROWS, .columns = COLUMNS, .keeps_grids = true};
}

static size_t blocks_on_grid(TensorType type, const float *values) {
    return quant_count_grid_blocks(best_isa(), type, values, COUNT).on_grid;
}

static double largest_error_in_steps(Weights weights, const float *result) {
    double largest = 0;
    for (size_t i = 0; i < COUNT; i++) {
        const double steps = fabsf(result[i] - weights.exact[i]) / weights.steps[i];
        if (steps > largest) // gcc 12 for ARM crashes on fmax here
            largest = steps;
    }
    return largest;
}

static const Formula symmetric_int4 = {.lowest = -8, .highest = 7, .group = 32};
static const Formula int4_with_zero_points = {.lowest = -8, .highest = 7, .zero_spread = 7, .group = 128};
static const Formula int4_with_offsets = {.lowest = -8, .highest = 7, .shift = 0.37F, .group = 64};

static void each_type_keeps_the_grids_that_it_can_hold(void **state) {
    const struct {
        Formula formula;
        TensorType types[6];
    } cases[] = {
        {symmetric_int4, {TYPE_Q4_0, TYPE_Q4_1, TYPE_Q5_0, TYPE_Q5_1, TYPE_Q8_0}},
        {int4_with_zero_points, {TYPE_Q4_1, TYPE_Q5_0, TYPE_Q5_1, TYPE_Q8_0}},
        {int4_with_offsets, {TYPE_Q4_1, TYPE_Q5_1}},
        {{.lowest = -16, .highest = 15, .group = 32}, {TYPE_Q5_0, TYPE_Q5_1, TYPE_Q8_0}},
        {{.lowest = -8, .highest = 7, .zero_spread = 7, .group = COLUMNS}, {TYPE_Q4_K, TYPE_Q5_K, TYPE_Q6_K}},
        {{.lowest = -4, .highest = 3, .group = 256}, {TYPE_Q3_K}},
        {{.lowest = -2, .highest = 1, .zero_spread = 1, .group = 256}, {TYPE_Q2_K}},
        {{.lowest = -1, .highest = 1, .group = 256}, {TYPE_TQ1_0, TYPE_TQ2_0, TYPE_Q2_0, TYPE_Q4_0}},
    };
    // In steps: the source's rounding and a half's, at the largest level.
    const struct {
        TensorType type;
        double limit;
    } sources[] = {{TYPE_F32, 16 * 0x1p-11}, {TYPE_F16, 16 * 0x3p-11}, {TYPE_BF16, 16 * 0x1.4p-7}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t source = 0; source < COUNT_OF(sources); source++) {
            const Weights weights = make_weights(cases[i].formula, sources[source].type, i);
            for (const TensorType *type = cases[i].types; *type; type++) {
                assert_int_equal(blocks_on_grid(*type, weights.values), COUNT / type_traits(*type)->block_weights);
                EncodeTask task = task_of(*type, weights.values);
                assert_true(largest_error_in_steps(weights, round_trip(task)) <= sources[source].limit);
                task.importance = random_importances(COLUMNS);
                assert_true(largest_error_in_steps(weights, round_trip(task)) <= sources[source].limit);
            }
        }
    }
}

static void plain_rounding_misses_such_a_grid_and_the_search_is_exact(void **state) {
    const Weights weights = make_weights(symmetric_int4, TYPE_F32, 1);
    EncodeTask task = task_of(TYPE_Q4_0, weights.values);
    assert_true(largest_error_in_steps(weights, round_trip(task)) == 0);
    task.keeps_grids = false;
    assert_true(largest_error_in_steps(weights, round_trip(task)) > 0.4);
}

// BF16's last place is up to a whole step there, so a block with hardly any small weights shows no grid.
static void q8_0_keeps_eight_bit_grids(void **state) {
    const Formula int8 = {.lowest = -127, .highest = 127, .group = 128};
    const struct {
        TensorType type;
        double limit;
        size_t hidden_blocks;
    } sources[] = {{TYPE_F32, 0, 0}, {TYPE_F16, 127 * 0x3p-11, 0}, {TYPE_BF16, 1.25, COUNT / BLOCK / 100}};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        const Weights weights = make_weights(int8, sources[i].type, 1);
        assert_true(blocks_on_grid(TYPE_Q8_0, weights.values) >= COUNT / BLOCK - sources[i].hidden_blocks);
        const float *result = round_trip(task_of(TYPE_Q8_0, weights.values));
        assert_true(largest_error_in_steps(weights, result) <= sources[i].limit);

        const EncodeTask exact = task_of(TYPE_Q8_0, weights.exact);
        assert_true(error_share(exact, result) <= error_share(exact, weights.values));
    }
}

static void q8_0_moves_only_the_level_that_it_lacks(void **state) {
    const Weights weights = make_weights((Formula){.lowest = -128, .highest = 127, .group = 32}, TYPE_F32, 1);
    const float *result = round_trip(task_of(TYPE_Q8_0, weights.values));
    size_t moved = 0;
    for (size_t i = 0; i < COUNT; i++) {
        const bool is_lacking = fabsf(weights.exact[i]) == 128 * weights.steps[i];
        assert_true(result[i] == (is_lacking ? weights.exact[i] / 128 * 127 : weights.exact[i]));
        moved += is_lacking;
    }
    assert_true(moved > 0);
}

static void decoded_blocks_get_their_bytes_back(void **state) {
    const TensorType types[] = {TYPE_Q4_0, TYPE_Q4_1, TYPE_Q5_0, TYPE_Q5_1, TYPE_Q8_0};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        EncodeTask task = task_of(types[i], random_weights(ROWS, COLUMNS));
        task.keeps_grids = false;
        const uint8_t *bytes = encoded(best_isa(), task);
        task = task_of(types[i], decoded(best_isa(), types[i], bytes, COUNT));
        task.importance = random_importances(COLUMNS);
        assert_memory_equal(encoded(best_isa(), task), bytes, type_bytes(types[i], COUNT));
    }
}

static void ordinary_weights_have_no_grid(void **state) {
    const float centres[] = {0, 1};
    const TensorType sources[] = {TYPE_F32, TYPE_F16, TYPE_BF16};
    for (size_t i = 0; i < COUNT_OF(centres) * COUNT_OF(sources); i++) {
        float *values = NEW(float, COUNT);
        for (size_t j = 0; j < COUNT; j++)
            values[j] = rounded_to(sources[i / 2], centres[i % 2] + 0.1F * random_normal(1, j));
        FOR_QUANTIZED_TYPES(type) assert_int_equal(blocks_on_grid(type, values), 0);
    }
    assert_int_equal(quant_count_grid_blocks(best_isa(), TYPE_Q4_0, NEW(float, COUNT), COUNT).varied, 0);
}

// Every third row is ordinary, so each vector has lanes of both kinds.
static void other_blocks_keep_their_bytes_on_every_instruction_set(void **state) {
    const Weights weights = make_weights((Formula){.lowest = -2, .highest = 1, .group = 256}, TYPE_BF16, 1);
    const float *ordinary = random_weights(ROWS, COLUMNS);
    float *mixed = NEW(float, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        mixed[i] = i / COLUMNS % 3 ? weights.values[i] : ordinary[i];

    FOR_QUANTIZED_TYPES(type) {
        const uint8_t *on_grid = encoded(best_isa(), task_of(type, weights.values));
        const uint8_t *usual =
            encoded(best_isa(), (EncodeTask){.type = type, .values = ordinary, .rows = ROWS, .columns = COLUMNS});
        const size_t size = type_bytes(type, COLUMNS);
        FOR_SUPPORTED_ISAS(isa) {
            const uint8_t *bytes = encoded(isa, task_of(type, mixed));
            for (size_t row = 0; row < ROWS; row++)
                assert_memory_equal(bytes + row * size, (row % 3 ? on_grid : usual) + row * size, size);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_type_keeps_the_grids_that_it_can_hold),
        TEST(plain_rounding_misses_such_a_grid_and_the_search_is_exact),
        TEST(q8_0_keeps_eight_bit_grids),
        TEST(q8_0_moves_only_the_level_that_it_lacks),
        TEST(decoded_blocks_get_their_bytes_back),
        TEST(ordinary_weights_have_no_grid),
        TEST(other_blocks_keep_their_bytes_on_every_instruction_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

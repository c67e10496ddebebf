// GPTQ error feedback and the Hessian's factors, against their definitions.
#include "calibrate/gptq.h"
#include "calibrate/hessian.h"
#include "stream/ops.h"

#include "unit.h"

enum { ROWS = 24, SIZE = 3 * PANEL_COLUMNS, COUNT = ROWS * SIZE };

// Neighbouring inputs are correlated by 0.9, and their sizes vary.
static float *correlated_hessian(void) {
    float *hessian = NEW(float, SIZE *SIZE);
    for (int i = 0; i < SIZE; i++)
        for (int j = 0; j < SIZE; j++)
            hessian[i * SIZE + j] =
                powf(0.9F, fabsf((float)(i - j))) * (1 + 0.2F * (float)(i * 7 % 5)) * (1 + 0.2F * (float)(j * 7 % 5));
    return hessian;
}

// trace(E H E')
static double output_error(const float *weights, const float *rounded, const float *hessian) {
    double total = 0;
    for (size_t row = 0; row < COUNT; row += SIZE)
        for (size_t i = 0; i < SIZE; i++)
            for (size_t j = 0; j < SIZE; j++)
                total += (double)(weights[row + i] - rounded[row + i]) * hessian[i * SIZE + j] *
                         (weights[row + j] - rounded[row + j]);
    return total;
}

// trace(E K' D K E'). With inverse(D) = U U', a panel's term is |z|^2 where U z is its part of K E'.
static double error_by_factors(const float *errors, const FactoredHessian *factored) {
    const BlockLdl *ldl = &factored->ldl;
    double total = 0, z[SIZE];
    for (const float *row = errors; row < errors + COUNT; row += SIZE) {
        for (size_t i = SIZE; i--;) {
            const size_t panel_end = (i / PANEL_COLUMNS + 1) * PANEL_COLUMNS;
            z[i] = row[factored->order[i]];
            for (size_t j = i + 1; j < SIZE; j++)
                z[i] += *ldl_at(ldl, i, j) * (j < panel_end ? -z[j] : row[factored->order[j]]);
            z[i] /= *ldl_at(ldl, i, i);
            total += z[i] * z[i];
        }
    }
    return total * factored->mean_diagonal;
}

// The covariance of few random inputs and a little noise, in which every pair of columns is correlated.
static float *dense_hessian(void) {
    const float *inputs = random_weights(ROWS, SIZE);
    float *hessian = NEW(float, SIZE *SIZE);
    for (size_t i = 0; i < SIZE; i++) {
        for (size_t j = 0; j < SIZE; j++)
            for (size_t row = 0; row < COUNT; row += SIZE)
                hessian[i * SIZE + j] += inputs[row + i] * inputs[row + j];
        hessian[i * SIZE + i] *= 1.05F;
    }
    return hessian;
}

static FactoredHessian factors_for(TensorType type, const float *hessian) {
    const Execution execution = {best_isa(), 1};
    FactoredHessian factored;
    assert_ok(hessian_factor(&arena, NULL, hessian, SIZE, (Damping){0}, block_structure(type), &execution, &factored,
                             &error));
    return factored;
}

static void the_block_factors_multiply_to_the_hessian(void **state) {
    const float *errors = random_weights(ROWS, SIZE), *hessians[] = {correlated_hessian(), dense_hessian()};
    for (size_t i = 0; i < COUNT_OF(hessians); i++) {
        const FactoredHessian factored = factors_for(TYPE_Q4_K, hessians[i]);
        const double expected = output_error(errors, NEW(float, COUNT), hessians[i]);
        assert_true(fabs(error_by_factors(errors, &factored) / expected - 1) < 1e-3);
    }
}

// `matrix` has its type, its statistics and its rows.
static const float *round_on_threads(const float *weights, GptqMatrix matrix, int threads) {
    const Execution execution = {best_isa(), threads};
    const size_t count = matrix.rows * SIZE, size = type_bytes(matrix.type, count);
    matrix.weights = tensor_reshape(&arena, tensor_constant(&arena, weights, count, &error),
                                    (Shape){2, {SIZE, matrix.rows}}, &error);
    matrix.file = work_file_temporary(&arena, "/tmp/ggufkit-feedback", size, &error);
    uint8_t *bytes = NEW(uint8_t, size);
    assert_ok(gptq_quantize(&matrix, &execution, &error) && work_read(matrix.file, 0, bytes, size, &error));
    return decoded(execution.isa, matrix.type, bytes, count);
}

static const float *round_with_feedback(const float *weights, GptqMatrix matrix) {
    matrix.rows = ROWS;
    matrix.effort = EFFORT_NORMAL;
    return round_on_threads(weights, matrix, 1);
}

static void feedback_lowers_the_output_error_of_every_type(void **state) {
    const float *weights = random_weights(ROWS, SIZE), *hessian = correlated_hessian();
    float diagonal[SIZE];
    for (size_t i = 0; i < SIZE; i++)
        diagonal[i] = hessian[i * SIZE + i];

    FOR_QUANTIZED_TYPES(type) {
        const FactoredHessian factored = factors_for(type, hessian);
        const float *rounded = round_with_feedback(weights, (GptqMatrix){.type = type, .inputs = &factored});
        const double with = output_error(weights, rounded, hessian);
        const double without = output_error(
            weights, round_trip((EncodeTask){type, EFFORT_NORMAL, weights, ROWS, SIZE, diagonal}), hessian);
        if (with > 0.8 * without)
            fail_msg("%s: %g of the error is left", type_name(type), with / without);
    }
}

// G = I + COUPLING (the sum of v v'), where each v is 1 in every GROUPS-th row. So its rows are tied across all tiles.
enum { TALL_ROWS = 2 * PANEL_COLUMNS + 64, GROUPS = 96, COUPLING = 30 };

// trace(G E E')
static double coupled_error(const float *weights, const float *rounded) {
    double total = 0;
    for (size_t start = 0; start < GROUPS * SIZE; start++) {
        double sum = 0;
        for (size_t i = start; i < TALL_ROWS * SIZE; i += GROUPS * SIZE) {
            sum += weights[i] - rounded[i];
            total += pow(weights[i] - rounded[i], 2);
        }
        total += COUPLING * sum * sum;
    }
    return total;
}

// With feedback, white rounding noise costs G's Cholesky pivots in place of its diagonal. Within a group, the pivot
// after k rows is 1 + COUPLING / (1 + k COUPLING).
static void feedback_between_rows_lowers_the_two_sided_error(void **state) {
    float *identity = NEW(float, SIZE *SIZE), *coupled = NEW(float, TALL_ROWS *TALL_ROWS);
    for (size_t i = 0; i < SIZE; i++)
        identity[i * SIZE + i] = 1;
    double share = 0;
    for (size_t i = 0; i < TALL_ROWS; i++) {
        for (size_t j = i % GROUPS; j <= i; j += GROUPS)
            coupled[i * TALL_ROWS + j] = (float)(COUPLING + (i == j));
        const size_t before = i / GROUPS;
        share += (1 + COUPLING / (1.0 + (double)before * COUPLING)) / (1 + COUPLING) / TALL_ROWS;
    }

    const Execution execution = {best_isa(), 1};
    const FactoredHessian inputs = factors_for(TYPE_Q8_0, identity);
    FactoredHessian outputs;
    assert_ok(
        hessian_factor(&arena, NULL, coupled, TALL_ROWS, (Damping){0}, UNSTRUCTURED, &execution, &outputs, &error));

    const float *weights = random_weights(TALL_ROWS, SIZE);
    GptqMatrix matrix = {.type = TYPE_Q8_0, .effort = EFFORT_FAST, .rows = TALL_ROWS, .inputs = &inputs};
    const double without = coupled_error(weights, round_on_threads(weights, matrix, 1));
    matrix.outputs = &outputs;
    matrix.output_blocks = block_diagonal(TALL_ROWS, TALL_ROWS);
    const float *rounded = round_on_threads(weights, matrix, 1);
    assert_true(fabs(coupled_error(weights, rounded) / without / share - 1) < 0.15);
    assert_memory_equal(rounded, round_on_threads(weights, matrix, 3), TALL_ROWS * SIZE * sizeof(float));
}

// In I + 9 (1 1'), nine tenths of each column's variance is shared.
static void a_dominant_direction_does_not_add_to_the_damping(void **state) {
    float *hessian = NEW(float, SIZE *SIZE);
    for (size_t i = 0; i < SIZE; i++)
        hessian[i * SIZE + i] = 1;
    const Damping asked = input_damping(SIZE, 10000);
    assert_true(fabs(damping_for(hessian, SIZE, asked).relative / asked.relative - 1) < 1e-6);

    for (size_t i = 0; i < SIZE * SIZE; i++)
        hessian[i] += 9;
    assert_true(fabs(damping_for(hessian, SIZE, asked).relative / asked.relative - 0.1) < 0.025);
}

// If the original's outputs come from W + M, the output error is M H. With endless text, 0.6 of M is applied.
static void the_correction_moves_towards_the_least_squares_fit(void **state) {
    const float *weights = random_weights(ROWS, SIZE), *move = random_weights(ROWS, SIZE), *hessian = dense_hessian();
    float *output_errors = NEW(float, COUNT), *expected = NEW(float, COUNT);
    for (size_t row = 0; row < COUNT; row += SIZE) {
        for (size_t i = 0; i < SIZE; i++) {
            expected[row + i] = weights[row + i] + 0.6F * move[row + i];
            for (size_t j = 0; j < SIZE; j++)
                output_errors[row + i] += move[row + j] * hessian[j * SIZE + i];
        }
    }

    const FactoredHessian factored = factors_for(TYPE_Q8_0, hessian);
    const GptqMatrix matrix = {.type = TYPE_Q8_0, .tokens = 1e12, .inputs = &factored, .output_error = output_errors};
    const double left = output_error(expected, round_with_feedback(weights, matrix), hessian);
    assert_true(left < 1e-3 * output_error(expected, weights, hessian));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(feedback_between_rows_lowers_the_two_sided_error), TEST(a_dominant_direction_does_not_add_to_the_damping),
        TEST(the_block_factors_multiply_to_the_hessian), TEST(feedback_lowers_the_output_error_of_every_type),
        TEST(the_correction_moves_towards_the_least_squares_fit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

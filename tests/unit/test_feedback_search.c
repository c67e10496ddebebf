// The search of the encoders that feed errors back, on a Hessian whose factor is known: H[i][j] = CORRELATION^|i - j|.
#include "quants/feedback.h"

#include "unit.h"

enum { ROWS = FEEDBACK_ROWS - 3, COLUMNS = 2 * STRETCH_COLUMNS, COUNT = ROWS * COLUMNS };
#define CORRELATION 0.5F

typedef struct {
    uint8_t *bytes;
    float *errors;
    bool accepted;
} Rounded;

// H is the covariance of an autoregressive process, so column k of its factor gives that process's innovation at k.
static FeedbackRows rows_for(TensorType type, Effort effort) {
    uint32_t *order = NEW(uint32_t, COLUMNS);
    float *factor = NEW(float, COLUMNS *COLUMNS), *cost = NEW(float, COLUMNS);
    for (uint32_t k = 0; k < COLUMNS; k++) {
        const float pivot = k == 0 ? 1 : 1 / sqrtf(1 - CORRELATION * CORRELATION);
        order[k] = k;
        cost[k] = 1;
        factor[k * COLUMNS + k] = pivot;
        if (k > 0)
            factor[(k - 1) * COLUMNS + k] = -CORRELATION * pivot;
    }
    return (FeedbackRows){.type = type,
                          .effort = effort,
                          .rows = ROWS,
                          .columns = COLUMNS,
                          .order = order,
                          .factor = factor,
                          .factor_stride = COLUMNS,
                          .cost = cost,
                          .row_bytes = type_bytes(type, COLUMNS)};
}

static float *hessians_for(Isa isa, const FeedbackRows *rows) {
    float *hessians = NEW(float, COLUMNS *STRETCH_COLUMNS);
    feedback_hessians(isa, rows, hessians);
    return hessians;
}

static Rounded round_rows(Isa isa, TensorType type, Effort effort, const float *weights) {
    static _Alignas(64) float scratch[FEEDBACK_ROWS * COLUMNS];
    FeedbackRows rows = rows_for(type, effort);
    rows.values = memcpy(NEW(float, COUNT), weights, COUNT * sizeof(float));
    rows.encoded = NEW(uint8_t, type_bytes(type, COUNT));
    rows.scratch = scratch;
    rows.hessians = hessians_for(isa, &rows);
    const bool accepted = quant_encode_with_feedback(isa, &rows);
    return (Rounded){.bytes = rows.encoded, .errors = rows.values, .accepted = accepted};
}

// trace(E H E') of what the bytes decode to.
static double output_error(TensorType type, Effort effort, const float *weights) {
    const Rounded rounded = round_rows(best_isa(), type, effort, weights);
    assert_true(rounded.accepted);
    const float *values = decoded(best_isa(), type, rounded.bytes, COUNT);
    double total = 0;
    for (size_t row = 0; row < COUNT; row += COLUMNS) {
        double earlier = 0; // the sum of H[i][j] e[j] over j < i
        for (size_t i = row; i < row + COLUMNS; i++) {
            const double difference = weights[i] - values[i];
            total += difference * (difference + 2 * earlier);
            earlier = CORRELATION * (earlier + difference);
        }
    }
    return total;
}

// The second stretch's is the Schur complement that the first leaves.
static void the_hessians_of_the_stretches_come_from_the_factor(void **state) {
    const FeedbackRows rows = rows_for(TYPE_Q4_K, EFFORT_NORMAL);
    FOR_SUPPORTED_ISAS(isa) {
        const float *first = hessians_for(isa, &rows), *second = first + (size_t)STRETCH_COLUMNS * STRETCH_COLUMNS;
        for (int i = 0; i < STRETCH_COLUMNS; i++) {
            for (int j = 0; j < STRETCH_COLUMNS; j++) {
                const double entry = pow(CORRELATION, fabs((double)i - j)), explained = pow(CORRELATION, i + j + 2);
                assert_true(fabs(first[i * STRETCH_COLUMNS + j] - entry) < 1e-5);
                assert_true(fabs(second[i * STRETCH_COLUMNS + j] - (entry - explained)) < 1e-5);
            }
        }
    }
}

static void every_instruction_set_gives_the_same_bytes_and_their_errors(void **state) {
    const float *weights = random_weights(ROWS, COLUMNS);
    FOR_QUANTIZED_TYPES(type) {
        const Rounded best = round_rows(best_isa(), type, EFFORT_NORMAL, weights);
        const float *values = decoded(best_isa(), type, best.bytes, COUNT);
        for (size_t i = 0; i < COUNT; i++)
            assert_true(best.errors[i] == weights[i] - values[i]);
        FOR_SUPPORTED_ISAS(isa) {
            const Rounded rounded = round_rows(isa, type, EFFORT_NORMAL, weights);
            assert_memory_equal(rounded.bytes, best.bytes, type_bytes(type, COUNT));
        }
    }
}

static void more_effort_gives_no_more_error(void **state) {
    const float *weights = random_weights(ROWS, COLUMNS);
    FOR_QUANTIZED_TYPES(type) {
        const double fast = output_error(type, EFFORT_FAST, weights);
        const double normal = output_error(type, EFFORT_NORMAL, weights);
        const double thorough = output_error(type, EFFORT_THOROUGH, weights);
        if (!(normal <= fast && thorough <= normal))
            fail_msg("%s: %g, %g and %g", type_name(type), fast, normal, thorough);
    }
}

// The limits are a little above what the search reaches, as shares of the error of GPTQ's single pass.
static void the_search_keeps_its_gain(void **state) {
    static const struct {
        TensorType type;
        double normal, thorough;
    } limits[] = {{TYPE_Q4_0, 0.882, 0.875},   {TYPE_Q4_1, 0.811, 0.793},    {TYPE_Q2_K, 0.808, 0.802},
                  {TYPE_Q3_K, 0.886, 0.874},   {TYPE_Q4_K, 0.814, 0.802},    {TYPE_Q6_K, 0.851, 0.837},
                  {TYPE_IQ4_XS, 0.862, 0.848}, {TYPE_IQ3_XXS, 0.833, 0.803}, {TYPE_IQ3_S, 0.840, 0.800},
                  {TYPE_IQ2_XS, 0.833, 0.804}, {TYPE_IQ2_S, 0.843, 0.818},   {TYPE_IQ1_S, 0.845, 0.822},
                  {TYPE_IQ1_M, 0.845, 0.823}};
    const float *weights = random_weights(ROWS, COLUMNS);
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        const TensorType type = limits[i].type;
        const double fast = output_error(type, EFFORT_FAST, weights);
        const double normal = output_error(type, EFFORT_NORMAL, weights) / fast;
        const double thorough = output_error(type, EFFORT_THOROUGH, weights) / fast;
        if (normal > limits[i].normal || thorough > limits[i].thorough)
            fail_msg("%s: %.3f and %.3f of the error are left", type_name(type), normal, thorough);
    }
}

static void zeros_stay_zeros_and_what_is_not_finite_is_refused(void **state) {
    float *weights = NEW(float, COUNT);
    FOR_QUANTIZED_TYPES(type) {
        weights[COUNT - 1] = 0;
        assert_true(output_error(type, EFFORT_NORMAL, weights) < 1e-20);
        weights[COUNT - 1] = NAN;
        assert_false(round_rows(best_isa(), type, EFFORT_NORMAL, weights).accepted);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(the_hessians_of_the_stretches_come_from_the_factor),
                                       TEST(every_instruction_set_gives_the_same_bytes_and_their_errors),
                                       TEST(more_effort_gives_no_more_error), TEST(the_search_keeps_its_gain),
                                       TEST(zeros_stay_zeros_and_what_is_not_finite_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

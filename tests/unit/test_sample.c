// Drawing tokens, against the softmax's formula.
#include "unit.h"

#include "generate/sample.h"

#include <math.h>

enum { TOKENS = 700, DRAWS = 200000 };

static void tokens_come_as_often_as_their_probabilities_say(void **state) {
    static float logits[TOKENS], room[TOKENS];
    static unsigned counts[TOKENS];
    double total = 0;
    for (int i = 0; i < TOKENS; i++) {
        logits[i] = 300 + 2 * sinf((float)i);
        total += exp(logits[i] - 300.0);
    }

    Random random = {.state = 1};
    for (int i = 0; i < DRAWS; i++)
        counts[sample_token(row_kernels_for(ISA_portable), logits, TOKENS, room, &random)]++;

    double chi_squared = 0;
    for (int i = 0; i < TOKENS; i++) {
        const double expected = DRAWS * exp(logits[i] - 300.0) / total;
        chi_squared += pow(counts[i] - expected, 2) / expected;
    }
    assert_true(fabs(chi_squared - TOKENS) < 4 * sqrt(2 * TOKENS));
}

static void logits_that_are_not_finite_give_no_token(void **state) {
    float room[3];
    Random random = {0};
    assert_int_equal(sample_token(row_kernels_for(ISA_portable), (float[]){0, NAN, 1}, 3, room, &random), -1);
    assert_int_equal(sample_token(row_kernels_for(ISA_portable), (float[]){0, INFINITY, 1}, 3, room, &random), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(tokens_come_as_often_as_their_probabilities_say),
                                       TEST(logits_that_are_not_finite_give_no_token)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// How a size target weighs llama.cpp's time. IQ3_S and Q3_K have one size, and Q3_K runs almost three times as fast.
#include "unit.h"

#include "recipe/budget.h"

enum { COLUMNS = 256, ROWS = 16, MOST_TENSORS = 8 };

typedef struct {
    const char *name;
    float as_q3_k; // its divergence; as IQ3_S that is 1
    TensorType expected;
} Case;

static double check_choices(const Case *cases, size_t count) {
    const Tensor data = {.type = TYPE_F32, .shape = {2, {COLUMNS, ROWS}}};
    ModelTensor tensors[MOST_TENSORS];
    TypeDivergences divergences[MOST_TENSORS];
    TensorType types[MOST_TENSORS];
    for (size_t i = 0; i < count; i++) {
        tensors[i] = (ModelTensor){.name = cases[i].name, .data = &data};
        types[i] = ANY_TYPE;
        for (TensorType type = 0; type < TYPE_COUNT; type++)
            divergences[i].of_type[type] = INFINITY;
        divergences[i].of_type[TYPE_IQ3_S] = 1;
        divergences[i].of_type[TYPE_Q3_K] = cases[i].as_q3_k;
    }

    Budget budget = {.divergences = divergences, .bytes = MIB};
    assert_ok(budget_choose(&arena, &(Model){.tensors = {tensors, count}}, &budget, types, &error));
    for (size_t i = 0; i < count; i++)
        assert_int_equal(types[i], cases[i].expected);
    return budget.divergence;
}

static void a_slow_type_must_gain_clearly(void **state) {
    const Case cases[] = {{"blk.0.ffn_up.weight", 1.01F, TYPE_Q3_K}, {"blk.1.ffn_up.weight", 1.5F, TYPE_IQ3_S}};
    assert_float_equal(check_choices(cases, COUNT_OF(cases)), 2.01, 1e-6);
}

// Both are worth their time at the full price, but together they would add 4.5%.
static void speed_costs_at_most_two_percent_of_the_divergence(void **state) {
    const Case cases[] = {{"blk.0.ffn_up.weight", 1.03F, TYPE_Q3_K}, {"blk.1.ffn_up.weight", 1.06F, TYPE_IQ3_S}};
    assert_float_equal(check_choices(cases, COUNT_OF(cases)), 2.03, 1e-6);
}

static void an_embedding_takes_no_time_unless_it_is_tied(void **state) {
    const Case untied[] = {{"token_embd.weight", 1.001F, TYPE_IQ3_S}, {"output.weight", 1.001F, TYPE_Q3_K}};
    check_choices(untied, COUNT_OF(untied));
    check_choices(&(Case){"token_embd.weight", 1.001F, TYPE_Q3_K}, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_slow_type_must_gain_clearly),
        TEST(speed_costs_at_most_two_percent_of_the_divergence),
        TEST(an_embedding_takes_no_time_unless_it_is_tied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

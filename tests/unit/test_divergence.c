// The predicted cost of each type, which size targets choose by.
#include "unit.h"

#include "recipe/divergence.h"
#include "stream/ops.h"

enum { ROWS = 2, COLUMNS = 32768 };

// Of a matrix whose rows hold the same values `repeats` times, and whose columns all cost 1.
static float divergence_of(size_t repeats) {
    const size_t columns = repeats * COLUMNS;
    const float *once = random_weights(ROWS, COLUMNS);
    float *values = NEW(float, ROWS *columns), *costs = NEW(float, columns);
    for (size_t i = 0; i < ROWS * columns; i++) {
        values[i] = once[i / columns * COLUMNS + i % COLUMNS];
        costs[i % columns] = 1;
    }

    const Tensor *row = tensor_constant(&arena, values, ROWS * columns, &error);
    ModelTensor tensor = {"wide.weight", tensor_reshape(&arena, row, (Shape){2, {columns, ROWS}}, &error)};
    TensorImportance costed = {.absolute = tensor_constant(&arena, costs, columns, &error)};
    const TypeDivergences *divergences =
        divergences_predict(&arena, &(Model){.tensors = {&tensor, 1}}, &(Importance){.tensors = &costed},
                            &(TensorGrid){0}, PORTABLE_EXECUTION, &error);
    assert_ok(divergences);
    return divergences->of_type[TYPE_Q8_0];
}

static void twice_the_columns_cause_twice_the_divergence(void **state) {
    const float narrow = divergence_of(1);
    assert_true(narrow > 0);
    assert_float_equal(divergence_of(2) / narrow, 2, 1e-4);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(twice_the_columns_cause_twice_the_divergence)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

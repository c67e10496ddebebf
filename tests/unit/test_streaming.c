// Graphs streamed through the writer, against the same arithmetic on whole arrays.
#include "unit.h"

#include "tensor/ops.h"
#include "tensor/worker.h"
#include "write/write.h"

#include <stdlib.h>

static const Tensor *stored(const void *bytes, TensorType type, Shape shape) {
    return tensor_from_file(&arena, file_holding(bytes, type_bytes(type, shape_weights(&shape))), 0, type, shape,
                            &error);
}

static void *streamed(const Tensor *tensor, int threads) {
    assert_ok(tensor);
    char path[] = "/tmp/ggufkit-test-XXXXXX";
    close(mkstemp(path));
    const Model model = {.tensors = {&(ModelTensor){"t", tensor, "t"}, 1}};
    Plan plan;
    assert_ok(plan_make(&arena, &model, path, (Splitting){0}, &plan, &(Notes){&arena}, &error));
    assert_ok(plans_check_destination(&arena, &plan, 1, &(Destination){0}, &(Notes){&arena}, &error));
    assert_ok(plans_write(&arena, &plan, 1, &(Destination){0}, &(Execution){best_isa(), threads}, &error));
    Model written;
    assert_ok(model_open(&arena, path, &written, &error));
    unlink(path);
    void *bytes = NEW(char, tensor_bytes(tensor));
    assert_ok(tensor_read(written.tensors.items[0].data, (Rect){0, tensor_rows(tensor), 0, tensor_columns(tensor)},
                          bytes, best_isa(), &error));
    return bytes;
}

// The rows are long enough to be cut into several tiles across as well as down.
static void a_transposed_source_streams_into_an_encoder(void **state) {
    enum { ROWS = 2304, COLUMNS = 352, COUNT = ROWS * COLUMNS };
    const uint8_t *source =
        encoded(best_isa(), (EncodeTask){TYPE_Q8_0, 0, random_weights(ROWS, COLUMNS), ROWS, COLUMNS});
    const float *values = decoded(best_isa(), TYPE_Q8_0, source, COUNT);
    float *flipped = NEW(float, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        flipped[i % COLUMNS * ROWS + i / COLUMNS] = values[i];
    const Tensor *transposed = tensor_transpose(&arena, stored(source, TYPE_Q8_0, (Shape){2, {COLUMNS, ROWS}}), &error);
    assert_memory_equal(streamed(transposed, 3), flipped, COUNT * sizeof(float));
    assert_memory_equal(streamed(tensor_encode(&arena, transposed, (Encoding){TYPE_Q4_K}, &error), 2),
                        encoded(best_isa(), (EncodeTask){TYPE_Q4_K, 0, flipped, COLUMNS, ROWS}),
                        type_bytes(TYPE_Q4_K, COUNT));
}

static void column_norms_take_one_pass_and_then_stream(void **state) {
    enum { ROWS = 300, COLUMNS = 2100, COUNT = ROWS * COLUMNS };
    const float *values = random_weights(ROWS, COLUMNS);
    float *expected = NEW(float, COUNT);
    for (size_t column = 0; column < COLUMNS; column++) {
        double squares = 0;
        for (size_t i = column; i < COUNT; i += COLUMNS)
            squares += (double)values[i] * values[i];
        for (size_t i = column; i < COUNT; i += COLUMNS)
            expected[i] = values[i] * (float)sqrt(squares);
    }
    for (int threads = 1; threads <= 3; threads += 2) {
        const Tensor *source = stored(values, TYPE_F32, (Shape){2, {COLUMNS, ROWS}});
        const Tensor *scaled = tensor_combine(&arena, source, MULTIPLY, tensor_column_norms(&arena, source, &error),
                                              (Patch){0, 1}, &error);
        assert_memory_equal(streamed(scaled, threads), expected, COUNT * sizeof(float));
    }
}

static void each_expert_gets_its_own_importance(void **state) {
    enum { EXPERTS = 5, ROWS = 7, COLUMNS = 256, EXPERT_WEIGHTS = ROWS * COLUMNS };
    const float *values = random_weights((size_t)EXPERTS * ROWS, COLUMNS),
                *importance = random_importances((size_t)EXPERTS * COLUMNS);
    const Encoding encoding = {TYPE_Q3_K, .importance = stored(importance, TYPE_F32, (Shape){2, {COLUMNS, EXPERTS}})};
    const Tensor *source = stored(values, TYPE_F32, (Shape){3, {COLUMNS, ROWS, EXPERTS}});
    const uint8_t *bytes = streamed(tensor_encode(&arena, source, encoding, &error), 2);
    const size_t size = type_bytes(TYPE_Q3_K, EXPERT_WEIGHTS);
    for (size_t i = 0; i < EXPERTS; i++) {
        const EncodeTask task = {TYPE_Q3_K, 0, values + i * EXPERT_WEIGHTS, ROWS, COLUMNS, importance + i * COLUMNS};
        assert_memory_equal(bytes + i * size, encoded(best_isa(), task), size);
    }
}

static void shape_errors_are_returned(void **state) {
    const Tensor *cube = stored(random_weights(4, 40), TYPE_F32, (Shape){3, {40, 2, 2}});
    assert_fails_with(tensor_transpose(&arena, cube, &error), "40x2x2");
    assert_fails_with(tensor_encode(&arena, cube, (Encoding){TYPE_Q8_0}, &error), "rows of 40");
    assert_fails_with(tensor_combine(&arena, cube, ADD, cube, (Patch){0, 1}, &error), "does not fit");
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(a_transposed_source_streams_into_an_encoder),
                                       TEST(column_norms_take_one_pass_and_then_stream),
                                       TEST(each_expert_gets_its_own_importance), TEST(shape_errors_are_returned)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

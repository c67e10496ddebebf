// Encoders and decoders against ggml's results in tests/golden/vectors.
#include "unit.h"

enum { COLUMNS = 256, ROWS = 5, ORDINARY_ROWS = 4, REPEATS = 9 };

static const void *golden(const char *name, const char *extension, size_t *size) {
    const char *path = arena_format(&arena, &error, "tests/golden/vectors/%s.%s", name, extension);
    const InputFile *file = input_open(&arena, path, &error);
    assert_ok(file);
    // Repeats take the blocks through every lane and through the code for the last few.
    char *bytes = NEW(char, REPEATS * file->status.size);
    assert_ok(input_gather(file, 0, 0, REPEATS, bytes, file->status.size, &error));
    if (size)
        *size = REPEATS * file->status.size;
    return bytes;
}

#define FOR_GOLDEN_TYPES(type)                                      \
    for (TensorType type = TYPE_F16; (type) < TYPE_COUNT; (type)++) \
        if (type_can_encode(type))

static void decoders_match_bit_for_bit(void **state) {
    FOR_GOLDEN_TYPES(type) {
        size_t size = 0;
        const void *blocks = golden(type_name(type), "blocks", NULL), *expected = golden(type_name(type), "f32", &size);
        FOR_SUPPORTED_ISAS(isa) {
            if (memcmp(decoded(isa, type, blocks, size / sizeof(float)), expected, size) != 0)
                fail_msg("%s on %s", type_name(type), isa_name(isa));
        }
    }
}

static void plain_rounding_gives_the_same_bytes(void **state) {
    const TensorType types[] = {TYPE_F16, TYPE_BF16, TYPE_Q4_0, TYPE_Q4_1, TYPE_Q5_0, TYPE_Q5_1, TYPE_Q8_0};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const EncodeTask task = {types[i], EFFORT_NORMAL, golden("input", "f32", NULL), ROWS, COLUMNS};
        FOR_SUPPORTED_ISAS(isa) {
            assert_memory_equal(encoded(isa, task), golden(type_name(types[i]), "blocks", NULL),
                                type_bytes(types[i], (uint64_t)ROWS * COLUMNS));
        }
    }
}

static void searches_leave_less_error_than_ggml(void **state) {
    FOR_GOLDEN_TYPES(type) {
        if (type_is_float(type))
            continue;
        const EncodeTask task = {type,          EFFORT_NORMAL, golden("input", "f32", NULL),
                                 ORDINARY_ROWS, COLUMNS,       golden("importance", "f32", NULL)};
        const double ours = error_share(task, round_trip(task));
        const double theirs = error_share(task, golden(type_name(type), "f32", NULL));
        if (!(ours < theirs))
            fail_msg("%s: %g against %g", type_name(type), ours, theirs);
    }
}

// Both are a scale and then signed bytes.
static void activation_types_are_readable(void **state) {
    uint8_t q8_1[36] = {0x00, 0x38, 0xff, 0xff}, q8_k[292] = {0x00, 0x00, 0x80, 0xbe}; // scales of 0.5 and -0.25
    for (int i = 0; i < 256; i++)
        q8_k[4 + i] = q8_1[4 + i / 8] = (uint8_t)i;
    FOR_SUPPORTED_ISAS(isa) {
        const float *short_block = decoded(isa, TYPE_Q8_1, q8_1, 32), *long_block = decoded(isa, TYPE_Q8_K, q8_k, 256);
        for (int i = 0; i < 256; i++) {
            assert_true(short_block[i / 8] == 0.5F * (float)(int8_t)(i | 7));
            assert_true(long_block[i] == -0.25F * (float)(int8_t)i);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(decoders_match_bit_for_bit), TEST(plain_rounding_gives_the_same_bytes),
                                       TEST(searches_leave_less_error_than_ggml), TEST(activation_types_are_readable)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Holds every encoder to the figures in tests/golden/figures.txt: its error may not grow, and its bytes are the same
// on every machine. After a deliberate change, `test_figures --print` gives the new file.
#include "unit.h"

#include <stdlib.h>
#include <xxhash.h>

enum { ROWS = 32, COLUMNS = 1024 };

typedef struct {
    double errors[EFFORT_COUNT + 1]; // RMS, in percent: with importance at each effort, then without
    unsigned long long checksum;
} Figures;

static Figures measure(TensorType type) {
    const float *values = random_weights(ROWS, COLUMNS), *importance = random_importances(COLUMNS);
    Figures figures = {0};
    for (Effort run = 0; run <= EFFORT_COUNT; run++) {
        const bool weighted = run < EFFORT_COUNT;
        const EncodeTask task = {type,    weighted ? run : EFFORT_NORMAL, values, ROWS,
                                 COLUMNS, weighted ? importance : NULL};
        const uint8_t *bytes = encoded(best_isa(), task);
        figures.errors[run] = 100 * sqrt(error_share(task, decoded(best_isa(), type, bytes, (size_t)ROWS * COLUMNS)));
        figures.checksum = XXH64(bytes, type_bytes(type, (uint64_t)ROWS * COLUMNS), figures.checksum);
    }
    return figures;
}

static Figures committed(TensorType type) {
    const char *text = input_read_text(&arena, "tests/golden/figures.txt", MIB, &error);
    assert_ok(text);
    char *rest = strstr(text, arena_format(&arena, &error, "\n%s ", type_name(type)));
    assert_non_null(rest);
    rest += 1 + strlen(type_name(type));
    Figures figures;
    for (int i = 0; i <= EFFORT_COUNT; i++)
        figures.errors[i] = strtod(rest, &rest);
    figures.checksum = strtoull(rest, NULL, 16);
    return figures;
}

static void errors_are_no_worse_and_bytes_are_the_same(void **state) {
    FOR_QUANTIZED_TYPES(type) {
        const Figures now = measure(type), before = committed(type);
        for (int i = 0; i <= EFFORT_COUNT; i++)
            if (!(now.errors[i] <= before.errors[i] + 0.5e-5))
                fail_msg("%s, column %d: %.5f%% instead of %.5f%%", type_name(type), i + 1, now.errors[i],
                         before.errors[i]);
        if (now.checksum != before.checksum)
            fail_msg("%s: the bytes have changed", type_name(type));
    }
}

static void print_figures(void) {
    puts("type         fast    normal  thorough  no-importance  checksum");
    FOR_QUANTIZED_TYPES(type) {
        const Figures now = measure(type);
        printf("%-8s %8.5f  %8.5f  %8.5f  %8.5f  %016llx\n", type_name(type), now.errors[0], now.errors[1],
               now.errors[2], now.errors[3], now.checksum);
    }
    arena_free(&arena);
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--print") == 0) {
        print_figures();
        return 0;
    }
    const struct CMUnitTest tests[] = {TEST(errors_are_no_worse_and_bytes_are_the_same)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

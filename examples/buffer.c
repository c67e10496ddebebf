// Quantizes a buffer to each type that is named, and prints the size and the error.
//
//     cc buffer.c $(pkg-config --cflags --libs ggufkit) -lm
#include <ggufkit/quants.h>

#include <math.h>
#include <stdio.h>

enum { ROWS = 64, COLUMNS = 1024, COUNT = ROWS * COLUMNS };

static float values[COUNT], decoded[COUNT];
static char encoded[sizeof values]; // no type that holds floats is wider

int main(int argc, char **argv) {
    for (int i = 0; i < COUNT; i++)
        values[i] = sinf((float)i) * cosf(0.37F * (float)i);
    for (int argument = 1; argument < argc; argument++) {
        const gk_type type = gk_type_from_name(argv[argument]);
        gk_error error;
        if (!gk_quantize(type, values, ROWS, COLUMNS, NULL, encoded, NULL, &error) ||
            !gk_dequantize(type, encoded, COUNT, decoded, NULL, &error)) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
        double squares = 0;
        for (int i = 0; i < COUNT; i++)
            squares += (decoded[i] - values[i]) * (decoded[i] - values[i]);
        printf("%s: %zu bytes, RMS error %.4f\n", gk_type_name(type), gk_type_bytes(type, COUNT),
               sqrt(squares / (double)COUNT));
    }
    return 0;
}

// Prints a model's metadata, and each tensor with its first value.
//
//     cc metadata.c $(pkg-config --cflags --libs ggufkit)
#include <ggufkit/model.h>

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A file's text must not reach the terminal as control codes.
static void print_text(const char *text, size_t size) {
    for (size_t i = 0; i < size && i < 60; i++)
        putchar(isprint((unsigned char)text[i]) ? text[i] : '?');
}

static void print_value(gk_value value) {
    if (value.type == GK_VALUE_STRING)
        print_text(value.bytes, value.size);
    else if (value.type == GK_VALUE_ARRAY)
        printf("%" PRIu64 " values", value.count);
    else
        printf("%g", gk_value_number(value));
}

static bool print_tensor(const gk_model *model, gk_tensor_info info, gk_error *error) {
    float *row = (float *)calloc(info.columns + 1, sizeof(float));
    const bool ok = row && gk_model_read(model, info.name, 0, info.rows > 0, GK_F32, row, error);
    if (ok) {
        print_text(info.name, strlen(info.name));
        printf(" %s %" PRIu64 "x%" PRIu64 " %g\n", gk_type_name(info.type), info.columns, info.rows, row[0]);
    }
    free(row);
    return ok;
}

int main(int argc, char **argv) {
    gk_error error = {false, "usage: metadata MODEL"};
    gk_model *model = argc == 2 ? gk_model_open(argv[1], &error) : NULL;
    bool ok = model != NULL;
    const char *key = NULL;
    gk_value value;
    for (size_t i = 0; ok && (key = gk_model_key(model, i)) && gk_model_value(model, key, &value); i++) {
        print_text(key, strlen(key));
        printf(" = ");
        print_value(value);
        putchar('\n');
    }
    gk_tensor_info info;
    for (size_t i = 0; ok && gk_model_tensor(model, i, &info); i++)
        ok = print_tensor(model, info, &error);
    gk_model_close(model);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return !ok;
}

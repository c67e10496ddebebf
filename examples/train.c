// Trains a small network to tell two spirals apart. With an argument, it also writes the graph there for Graphviz.
//
//     cc train.c $(pkg-config --cflags --libs ggufkit) -lm
#include <ggufkit/engine.h>

#include <math.h>
#include <stdio.h>

enum { POINTS = 256, HIDDEN = 64, LAYERS = 3, STEPS = 600, LARGEST = HIDDEN * HIDDEN };

typedef struct {
    float values[LARGEST], moments[2 * LARGEST];
    size_t count;
} Parameter;

static float points[POINTS][2];
static int32_t labels[POINTS];
static Parameter parameters[2 * LAYERS];

static void make_spirals(void) {
    for (int i = 0; i < POINTS; i++) {
        const float radius = 0.2F + 2.0F * (float)i / POINTS, side = i % 2 ? 1 : -1;
        points[i][0] = side * radius * cosf(4 * radius);
        points[i][1] = side * radius * sinf(4 * radius);
        labels[i] = i % 2;
    }
}

static gk_tensor *add_parameter(gk_graph *graph, int index, size_t columns, size_t rows) {
    Parameter *parameter = &parameters[index];
    parameter->count = columns * rows;
    for (size_t i = 0; i < parameter->count; i++) // scattered, and the same on every run
        parameter->values[i] = sinf((float)(i * i + (size_t)index)) / sqrtf((float)columns);
    return gk_input(graph, GK_F32, GK_SHAPE(columns, rows), parameter->values);
}

int main(int argc, char **argv) {
    make_spirals();
    gk_graph *graph = gk_graph_new(NULL);
    gk_tensor *x = gk_name(gk_input(graph, GK_F32, GK_SHAPE(2, POINTS), points), "points"), *trained[2 * LAYERS];
    const size_t widths[] = {2, HIDDEN, HIDDEN, 2};
    for (int layer = 0; layer < LAYERS; layer++) {
        gk_tensor *weights = trained[2 * layer] = add_parameter(graph, 2 * layer, widths[layer], widths[layer + 1]);
        gk_tensor *bias = trained[2 * layer + 1] = add_parameter(graph, 2 * layer + 1, widths[layer + 1], 1);
        x = gk_add(gk_matmul(weights, layer ? gk_apply(x, GK_GELU) : x), bias);
    }

    // The outputs are the loss, then a gradient for each parameter.
    gk_tensor *outputs[1 + 2 * LAYERS];
    outputs[0] = gk_mean(gk_cross_entropy(x, gk_input(graph, GK_I32, GK_SHAPE(1, POINTS), labels)), GK_ALL_AXES);
    gk_gradients(outputs[0], NULL, trained, 2 * LAYERS, outputs + 1);

    const gk_adamw optimiser = {.rate = 0.01F, .weight_decay = 0.001F};
    for (size_t step = 1; step <= STEPS && gk_compute(graph, outputs, 1 + 2 * LAYERS); step++) {
        if (step == 1 || step % 100 == 0)
            printf("step %3zu: loss %.4f\n", step, *(const float *)gk_data(outputs[0]));
        for (int i = 0; i < 2 * LAYERS; i++)
            gk_adamw_step(&optimiser, step, parameters[i].values, gk_data(outputs[1 + i]), parameters[i].moments,
                          parameters[i].count);
    }

    FILE *picture = argc > 1 ? fopen(argv[1], "w") : NULL;
    if (picture) {
        gk_graph_write_dot(graph, picture);
        fclose(picture);
    }
    const bool failed = gk_graph_error(graph) != NULL;
    if (failed)
        fprintf(stderr, "%s\n", gk_graph_error(graph));
    gk_graph_free(graph);
    return failed;
}

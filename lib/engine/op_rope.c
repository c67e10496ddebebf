// Rotary positions. A table of cosines and sines is built from ordinary ops, and one op applies it.
#include "engine/node.h"

#include <math.h>

enum { HALVES };

static bool run_rotate(const gk_tensor *node, size_t first, size_t end, Worker *worker) {
    const RowKernels *kernels = row_kernels_for(worker->isa);
    const size_t turned = node_columns(node->inputs[1]), half = turned / 2;
    for (size_t row = first; row < end; row++) {
        const size_t token = row / node_size(node, 1) % node_size(node, 2);
        const float *x = float_row(node->inputs[0], row);
        const float *cosines = float_row(node->inputs[1], token), *sines = float_row(node->inputs[2], token);
        float *out = float_row(node, row);
        if (node->whole[HALVES]) {
            kernels->rotate(x, x + half, cosines, sines, out, half);
            kernels->rotate(x + half, x, cosines + half, sines + half, out + half, half);
        } else {
            kernels->rotate(x, NULL, cosines, sines, out, turned);
        }
        memcpy(out + turned, x + turned, (node_columns(node) - turned) * sizeof(float));
    }
    return true;
}

static void rotate_backward(gk_tensor *node, gk_tensor *upstream, gk_tensor **gradients) {
    gradients[0] = node_new((gk_tensor){node->operation,
                                        node->shape,
                                        {node_float_rows(upstream), node->inputs[1], gk_affine(node->inputs[2], -1, 0)},
                                        {node->whole[HALVES]}});
}

// The pair that makes this many turns over the original context.
static double pair_with_turns(const gk_rope_settings *settings, size_t pairs, double turns) {
    return (double)pairs * log((double)settings->yarn_length / (2 * M_PI * turns)) / log((double)settings->base);
}

static double frequency_of(const gk_rope_settings *settings, size_t pairs, size_t pair) {
    double slowed = 1; // YaRN leaves the fast pairs alone, and blends towards the slow ones
    if (settings->yarn_length) {
        const double low =
            fmax(floor(pair_with_turns(settings, pairs, settings->yarn_fast > 0 ? settings->yarn_fast : 32)), 0);
        const double high =
            fmin(ceil(pair_with_turns(settings, pairs, settings->yarn_slow > 0 ? settings->yarn_slow : 1)),
                 (double)(2 * pairs - 1));
        slowed = fmin(fmax(((double)pair - low) / fmax(high - low, 1e-3), 0), 1);
    }
    const double plain =
        pow(settings->base, -(double)pair / (double)pairs) / (settings->divisors ? settings->divisors[pair] : 1);
    return plain * (1 - slowed + slowed / (settings->factor > 0 ? settings->factor : 1));
}

// One row for each of a token's positions. The first value of a pair turns the other way, which gives its sine's sign.
static gk_tensor *frequency_table(gk_tensor *positions, const gk_rope_settings *settings, size_t pairs) {
    gk_tensor *table = node_constant(positions->graph, TYPE_F32, GK_SHAPE(2 * pairs, node_columns(positions)));
    for (size_t pair = 0; table && pair < pairs; pair++) {
        const size_t position = settings->position_of_pair ? settings->position_of_pair[pair] : 0;
        if (position >= node_columns(positions))
            return node_fail("rope", positions, NULL, "a pair is turned by a position that is not in");
        const float frequency = (float)frequency_of(settings, pairs, pair);
        float_row(table, position)[settings->halves ? pair : 2 * pair] = -frequency;
        float_row(table, position)[settings->halves ? pair + pairs : 2 * pair + 1] = frequency;
    }
    return table;
}

gk_tensor *gk_rope(gk_tensor *x, gk_tensor *positions, const gk_rope_settings *settings) {
    static const Operation operation = {"rope", run_rotate, rotate_backward};
    TRY(x && (positions = node_indices("rope", positions)));
    const size_t turned = settings->dimensions ? settings->dimensions : node_columns(x), tokens = node_size(x, 2);
    if (turned % 2 || turned > node_columns(x) || node_rows(positions) != tokens || !(settings->base > 0))
        return node_fail("rope", x, positions,
                         "it needs a base, an even part of each head, and a position for each token");
    gk_tensor *angles = gk_mul(frequency_table(positions, settings, turned / 2),
                               gk_reshape(positions, GK_SHAPE(1, node_columns(positions), tokens)));
    angles = node_columns(positions) > 1 ? gk_sum(angles, 1) : angles;
    const float magnitude = settings->magnitude > 0 ? settings->magnitude : 1;
    gk_tensor *cosines = gk_affine(gk_apply(angles, GK_COS), magnitude, 0),
              *sines = gk_affine(gk_apply(angles, GK_SIN), magnitude, 0);
    return node_new((gk_tensor){&operation, x->shape, {node_float_rows(x), cosines, sines}, {settings->halves}});
}

// RMS and layer norms.
#include "engine/node.h"

#include <math.h>

enum { CENTRED };

// Leaves the row less its mean in `centred`, if the norm is a layer norm, and returns 1 / RMS.
static float inverse_spread(const RowKernels *kernels, const gk_tensor *node, const float **x, float *centred) {
    const size_t count = node_columns(node);
    if (node->whole[CENTRED]) {
        kernels->affine(*x, 1, -kernels->sum(*x, count) / (float)count, NULL, centred, count);
        *x = centred;
    }
    return 1 / sqrtf(kernels->dot(*x, *x, count) / (float)count + node->real[0]);
}

static bool run_norm(const gk_tensor *node, size_t first, size_t end, Worker *worker) {
    const RowKernels *kernels = row_kernels_for(worker->isa);
    for (size_t row = first; row < end; row++) {
        const float *x = float_row(node->inputs[0], row),
                    *weight = node->inputs[1] ? float_row(node->inputs[1], row) : NULL;
        float *out = float_row(node, row);
        const float inverse = inverse_spread(kernels, node, &x, out);
        kernels->affine(x, inverse, 0, weight, out, node_columns(node));
    }
    return true;
}

// With y the normed row and g its gradient: (g - mean(g) - y * mean(g * y)) / RMS. An RMS norm has no mean(g).
static bool run_norm_gradient(const gk_tensor *node, size_t first, size_t end, Worker *worker) {
    const RowKernels *kernels = row_kernels_for(worker->isa);
    const size_t count = node_columns(node);
    float *centred = worker_scratch(worker, count * sizeof(float));
    TRY(centred);
    for (size_t row = first; row < end; row++) {
        const float *x = float_row(node->inputs[0], row),
                    *weight = node->inputs[1] ? float_row(node->inputs[1], row) : NULL;
        float *out = float_row(node, row);
        const float inverse = inverse_spread(kernels, node, &x, centred);
        kernels->affine(float_row(node->inputs[2], row), inverse, 0, weight, out, count);
        const float along = kernels->dot(out, x, count) * inverse * inverse / (float)count;
        if (node->whole[CENTRED])
            kernels->affine(out, 1, -kernels->sum(out, count) / (float)count, NULL, out, count);
        kernels->add_scaled(x, -along, out, count);
    }
    return true;
}

static void norm_backward(gk_tensor *node, gk_tensor *upstream, gk_tensor **gradients) {
    static const Operation operation = {"norm_gradient", run_norm_gradient};
    gk_tensor *x = node->inputs[0], *weight = node->inputs[1];
    gradients[0] = node_new((gk_tensor){
        &operation, node->shape, {x, weight, node_float_rows(upstream)}, {node->whole[CENTRED]}, {node->real[0]}});
    gradients[1] = gk_mul(upstream, (node->whole[CENTRED] ? gk_layer_norm : gk_rms_norm)(x, NULL, node->real[0]));
}

static gk_tensor *norm(const Operation *operation, gk_tensor *x, gk_tensor *weight, float epsilon, bool centred) {
    TRY(x);
    if (weight && node_columns(weight) != node_columns(x))
        return node_fail(operation->name, x, weight, "the row lengths differ");
    weight = gk_broadcast(node_float_rows(weight), x->shape);
    return node_new((gk_tensor){operation, x->shape, {node_float_rows(x), weight}, {centred}, {epsilon}});
}

gk_tensor *gk_rms_norm(gk_tensor *x, gk_tensor *weight, float epsilon) {
    static const Operation operation = {"rms_norm", run_norm, norm_backward};
    return norm(&operation, x, weight, epsilon, false);
}

gk_tensor *gk_layer_norm(gk_tensor *x, gk_tensor *weight, float epsilon) {
    static const Operation operation = {"layer_norm", run_norm, norm_backward};
    return norm(&operation, x, weight, epsilon, true);
}

// Sliding windows over images, and the convolutions and pools that are built on them.
#include "engine/node.h"

#include <math.h>

// Each is followed by its value for the other direction.
enum { SIZE = 0, STRIDE = 2, PADDING = 4, DILATION = 6 };

// Copies one channel's windows out of the image, or adds them back into it.
static void move_windows(const gk_tensor *node, const gk_tensor *image, const gk_tensor *windows, size_t row,
                         size_t channel) {
    const size_t *whole = node->whole, across = row % node_size(windows, 1), rest = row / node_size(windows, 1);
    const size_t down = rest % node_size(windows, 2), batch = rest / node_size(windows, 2);
    float *window = float_row(windows, row) + channel * whole[SIZE] * whole[SIZE + 1];
    for (size_t j = 0; j < whole[SIZE + 1]; j++) {
        // Places before the image wrap round to large numbers.
        const size_t y = down * whole[STRIDE + 1] + j * whole[DILATION + 1] - whole[PADDING + 1];
        float *line = y < node_size(image, 1) ? float_at(image, y, channel, batch) : NULL;
        for (size_t i = 0; i < whole[SIZE]; i++, window++) {
            const size_t x = across * whole[STRIDE] + i * whole[DILATION] - whole[PADDING];
            const bool inside = line && x < node_columns(image);
            if (node == windows)
                *window = inside ? line[x] : node->real[0];
            else if (inside)
                line[x] += *window;
        }
    }
}

static bool run_im2col(const gk_tensor *node, size_t first, size_t end, Worker *worker) {
    for (size_t row = first; row < end; row++)
        for (size_t channel = 0; channel < node_size(node->inputs[0], 2); channel++)
            move_windows(node, node->inputs[0], node, row, channel);
    return true;
}

static size_t count_planes(const gk_tensor *node) { return node_size(node, 2) * node_size(node, 3); }

static bool run_col2im(const gk_tensor *node, size_t plane, size_t end, Worker *worker) {
    const gk_tensor *windows = node->inputs[0];
    const size_t channel = plane % node_size(node, 2), batch = plane / node_size(node, 2);
    const size_t positions = node_size(windows, 1) * node_size(windows, 2);
    memset(float_at(node, 0, channel, batch), 0, node->strides[2] * sizeof(float));
    for (size_t row = batch * positions; row < (batch + 1) * positions; row++)
        move_windows(node, node, windows, row, channel);
    return true;
}

static void im2col_backward(gk_tensor *node, gk_tensor *upstream, gk_tensor **gradients) {
    static const Operation operation = {"col2im", run_col2im, .count_units = count_planes};
    gk_tensor gradient = {&operation, node->inputs[0]->shape, {node_float_rows(upstream)}};
    memcpy(gradient.whole, node->whole, sizeof node->whole);
    gradients[0] = node_new(gradient);
}

static gk_tensor *windows_of(gk_tensor *x, size_t width, size_t height, gk_window window, float fill) {
    static const Operation operation = {"im2col", run_im2col, im2col_backward};
    TRY(x);
    gk_tensor node = {&operation,
                      GK_SHAPE(width * height * node_size(x, 2), 1, 1, node_size(x, 3)),
                      {node_float_rows(x)},
                      {width, height},
                      {fill}};
    for (int axis = 0; axis < 2; axis++) {
        const size_t stride = node.whole[STRIDE + axis] = max_u64(window.stride[axis], 1);
        const size_t dilation = node.whole[DILATION + axis] = max_u64(window.dilation[axis], 1);
        node.whole[PADDING + axis] = window.padding[axis];
        const size_t padded = node_size(x, axis) + 2 * window.padding[axis], size = node.whole[SIZE + axis];
        if (!size || size - 1 > (padded - 1) / dilation)
            return node_fail("im2col", x, NULL, "the window is empty or larger than");
        node.shape.size[1 + axis] = (padded - 1 - (size - 1) * dilation) / stride + 1;
    }
    return node_new(node);
}

gk_tensor *gk_im2col(gk_tensor *x, size_t width, size_t height, gk_window window) {
    return windows_of(x, width, height, window, 0);
}

// Gives [width * height, across, down, channels * batch].
static gk_tensor *channel_windows(gk_tensor *x, size_t width, size_t height, gk_window window, float fill) {
    TRY(x);
    return windows_of(gk_reshape(x, GK_SHAPE(node_size(x, 0), node_size(x, 1), 1, count_planes(x))), width, height,
                      window, fill);
}

// The windows are in `groups`, each with its own filters.
static gk_tensor *filter(gk_tensor *kernel, gk_tensor *windows, size_t groups) {
    TRY(windows);
    const size_t *size = windows->shape.size, filters = node_size(kernel, 3), batch = size[3] / groups;
    gk_tensor *result = gk_matmul(gk_reshape(windows, GK_SHAPE(size[0], size[1] * size[2], groups, batch)),
                                  gk_reshape(kernel, GK_SHAPE(size[0], filters / groups, groups)));
    return gk_reshape(result, GK_SHAPE(size[1], size[2], filters, batch));
}

gk_tensor *gk_conv_2d(gk_tensor *kernel, gk_tensor *x, gk_window window) {
    TRY(kernel && x);
    if (node_size(kernel, 2) != node_size(x, 2))
        return node_fail("conv", kernel, x, "the channels differ");
    return filter(kernel, gk_im2col(x, node_size(kernel, 0), node_size(kernel, 1), window), 1);
}

gk_tensor *gk_conv_depthwise(gk_tensor *kernel, gk_tensor *x, gk_window window) {
    TRY(kernel && x);
    if (node_size(kernel, 2) != 1 || node_size(kernel, 3) != node_size(x, 2))
        return node_fail("conv_depthwise", kernel, x, "each channel needs one filter");
    return filter(kernel, channel_windows(x, node_size(kernel, 0), node_size(kernel, 1), window, 0), node_size(x, 2));
}

static gk_tensor *as_one_line(gk_tensor *x) {
    return x ? gk_reshape(x, GK_SHAPE(node_size(x, 0), 1, node_size(x, 1), count_planes(x))) : NULL;
}

gk_tensor *gk_conv_1d(gk_tensor *kernel, gk_tensor *x, size_t stride, size_t padding, size_t dilation) {
    gk_tensor *line = gk_conv_2d(as_one_line(kernel), as_one_line(x), (gk_window){{stride}, {padding}, {dilation}});
    return line ? gk_reshape(line, GK_SHAPE(node_size(line, 0), node_size(line, 2), node_size(line, 3))) : NULL;
}

static gk_tensor *as_image(gk_tensor *pooled, const gk_tensor *x) {
    TRY(pooled);
    return gk_reshape(pooled, GK_SHAPE(node_size(pooled, 1), node_size(pooled, 2), node_size(x, 2), node_size(x, 3)));
}

gk_tensor *gk_max_pool_2d(gk_tensor *x, size_t width, size_t height, gk_window window) {
    return as_image(gk_max(channel_windows(x, width, height, window, -INFINITY), 0), x);
}

gk_tensor *gk_mean_pool_2d(gk_tensor *x, size_t width, size_t height, gk_window window) {
    return as_image(gk_mean(channel_windows(x, width, height, window, 0), 0), x);
}

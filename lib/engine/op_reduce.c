// Sums and maxima along an axis.
#include "engine/node.h"

enum { UNIT_COLUMNS = 256, PREFETCHED_ROWS = 4, CACHE_LINE_FLOATS = 16 };

// The input is [n, length, outer], and the result [n, 1, outer].
static size_t count_column_runs(const gk_tensor *node) {
    return divide_up(node_columns(node), UNIT_COLUMNS) * node_rows(node);
}

static bool run_down(const gk_tensor *node, size_t unit, size_t end, Worker *worker) {
    const gk_tensor *x = node->inputs[0];
    const size_t runs = divide_up(node_columns(node), UNIT_COLUMNS), outer = unit / runs;
    const size_t start = unit % runs * UNIT_COLUMNS, count = min_u64(UNIT_COLUMNS, node_columns(node) - start);
    float *out = memcpy(float_row(node, outer) + start, float_at(x, 0, outer, 0) + start, count * sizeof(float));
    CombineRow *combine = row_kernels_for(worker->isa)->combine[node->combination];
    for (size_t row = 1; row < x->shape.size[1]; row++)
        combine(out, 1, float_at(x, row, outer, 0) + start, 1, out, count);
    return true;
}

static bool run_along(const gk_tensor *node, size_t first, size_t end, Worker *worker) {
    const RowKernels *kernels = row_kernels_for(worker->isa);
    const gk_tensor *x = node->inputs[0];
    for (size_t row = first; row < end; row++) {
        if (node->combination == COMBINE_MAX)
            *float_row(node, row) = kernels->max(float_row(x, row), x->shape.size[0]);
        else
            *float_row(node, row) = kernels->sum(float_row(x, row), x->shape.size[0]);
    }
    return true;
}

// Equal maxima share the gradient.
static void reduce_backward(gk_tensor *node, gk_tensor *upstream, gk_tensor **gradients) {
    gk_tensor *x = node->inputs[0];
    if (node->combination == COMBINE_MAX) {
        gk_tensor *chosen = node_combine(x, COMBINE_SAME, node);
        gradients[0] = gk_mul(chosen, gk_div(upstream, node_sum_to(chosen, node->shape)));
    } else {
        gradients[0] = gk_broadcast(upstream, x->shape);
    }
}

static gk_tensor *reduce(gk_tensor *x, int axis, Combination combination) {
    static const Operation along = {.name = "reduce_rows", .run = run_along, .backward = reduce_backward};
    static const Operation down = {
        .name = "reduce_columns", .run = run_down, .backward = reduce_backward, .count_units = count_column_runs};
    if (x && axis == GK_ALL_AXES) {
        x = gk_reshape(x, GK_SHAPE(node_count(x)));
        axis = 0;
    }
    TRY(node_has_axis("reduce", x, axis));

    const size_t length = node_size(x, axis);
    size_t inner = 1;
    for (int lower = 0; lower < axis; lower++)
        inner *= node_size(x, lower);
    const size_t outer = node_count(x) / inner / length;

    gk_tensor node = {.shape = GK_SHAPE(inner, 1, outer), .combination = combination};
    if (inner > 1) {
        node.operation = &down;
        node.inputs[0] = node_float_rows(gk_reshape(x, GK_SHAPE(inner, length, outer)));
    } else {
        node.operation = &along;
        node.inputs[0] = node_float_rows(gk_reshape(x, GK_SHAPE(length, 1, outer)));
    }
    return gk_reshape(node_new(node), shape_with(x->shape, axis, 1));
}

gk_tensor *gk_sum(gk_tensor *x, int axis) { return reduce(x, axis, COMBINE_ADD); }
gk_tensor *gk_max(gk_tensor *x, int axis) { return reduce(x, axis, COMBINE_MAX); }

gk_tensor *gk_mean(gk_tensor *x, int axis) {
    TRY(x);
    gk_tensor *sum = gk_sum(x, axis);
    TRY(sum);
    return gk_affine(sum, (float)node_count(sum) / (float)node_count(x), 0);
}

static bool run_add_squares(const gk_tensor *node, size_t unit, size_t end, Worker *worker) {
    const gk_tensor *x = node->inputs[0];
    const size_t runs = divide_up(node_columns(node), UNIT_COLUMNS), group = unit / runs;
    const size_t start = unit % runs * UNIT_COLUMNS, count = min_u64(UNIT_COLUMNS, node_columns(node) - start);
    const Span rows = group_rows(node->inputs[1], group, node_rows(x));

    const RowKernels *kernels = row_kernels_for(worker->isa);
    float sums[UNIT_COLUMNS] = {0};
    for (size_t row = rows.first; row < rows.first + rows.count; row++) {
        // These pieces of rows are too short for the processor to fetch ahead by itself.
        const float *ahead = float_row(x, min_u64(row + PREFETCHED_ROWS, node_rows(x) - 1)) + start;
        for (size_t i = 0; i < count; i += CACHE_LINE_FLOATS)
            __builtin_prefetch(ahead + i);
        kernels->add_squares(float_row(x, row) + start, sums, count);
    }

    double *totals = (double *)node->data + group * node_columns(node) + start;
    for (size_t i = 0; i < count; i++)
        totals[i] += sums[i];
    return true;
}

gk_tensor *node_add_squares(gk_tensor *x, gk_tensor *ends, double *total) { // NOLINT(readability-non-const-parameter)
    static const Operation operation = {
        .name = "add_squares", .run = run_add_squares, .count_units = count_column_runs};
    TRY(x);
    return node_new((gk_tensor){.operation = &operation,
                                .shape = GK_SHAPE(node_columns(x), ends ? node_count(ends) : 1),
                                .inputs = {node_float_rows(x), ends},
                                .type = TYPE_F64,
                                .data = total});
}

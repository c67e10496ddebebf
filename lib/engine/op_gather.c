// Ops that move values: joining, padding and picking by index.
#include "engine/node.h"

static void copy_row(const gk_tensor *x, const size_t *at, float *out) {
    const float *row = float_at(x, at[1], at[2], at[3]);
    if (x->strides[0])
        memcpy(out, row, node_columns(x) * sizeof(float));
    for (size_t i = 0; !x->strides[0] && i < node_columns(x); i++)
        out[i] = *row;
}

static bool run_concat(const gk_tensor *node, size_t first, size_t end, Worker *worker) {
    const int axis = (int)node->whole[0];
    for (size_t row = first; row < end; row++) {
        const size_t matrix = row / node_size(node, 1);
        size_t at[] = {0, row % node_size(node, 1), matrix % node_size(node, 2), matrix / node_size(node, 2)};
        float *out = float_row(node, row);
        for (gk_tensor *const *part = node->inputs; *part; part++) {
            if (axis && at[axis] >= node_size(*part, axis)) {
                at[axis] -= node_size(*part, axis);
                continue;
            }
            copy_row(*part, at, out);
            if (axis)
                break;
            out += node_columns(*part);
        }
    }
    return true;
}

static void concat_backward(gk_tensor *node, gk_tensor *upstream, gk_tensor **gradients) {
    const int axis = (int)node->whole[0];
    for (size_t slot = 0, start = 0; node->inputs[slot]; start += node_size(node->inputs[slot++], axis))
        gradients[slot] = gk_slice(upstream, axis, start, node_size(node->inputs[slot], axis));
}

static const Operation concat = {"concat", run_concat, concat_backward};

gk_tensor *gk_concat(gk_tensor *a, gk_tensor *b, int axis) {
    TRY(node_has_axis("concat", a, axis) && b);
    if (!shape_same(shape_with(a->shape, axis, 1), shape_with(b->shape, axis, 1)))
        return node_fail("concat", a, b, "the other axes differ");
    const gk_shape shape = shape_with(a->shape, axis, node_size(a, axis) + node_size(b, axis));
    return node_new((gk_tensor){&concat, shape, {node_float_rows(a), node_float_rows(b)}, {(size_t)axis}});
}

gk_tensor *gk_pad(gk_tensor *x, int axis, size_t before, size_t after) {
    TRY(node_has_axis("pad", x, axis));
    gk_tensor node = {&concat, shape_with(x->shape, axis, before + node_size(x, axis) + after),
                      .whole = {(size_t)axis}};
    gk_tensor **part = node.inputs;
    if (before)
        *part++ = node_filled(x->graph, 0, shape_with(x->shape, axis, before));
    *part++ = node_float_rows(x);
    if (after)
        *part = node_filled(x->graph, 0, shape_with(x->shape, axis, after));
    return node_new(node);
}

static bool run_get_rows(const gk_tensor *node, size_t first, size_t end, Worker *worker) {
    const gk_tensor *table = node->inputs[0];
    const int32_t *ids = node->inputs[1]->data;
    for (size_t row = first; row < end; row++) {
        TRY(check_index(node, ids[row], node_rows(table), worker->error));
        const char *stored = (const char *)table->data + type_bytes(table->type, row_start(table, (size_t)ids[row]));
        quant_decode(worker->isa, table->type, stored, float_row(node, row), node_columns(node));
    }
    return true;
}

// Each thread owns a range of the table's rows, and looks through all the indices.
static size_t count_owners(const gk_tensor *node) { return (size_t)node->graph->execution.threads; }

static bool run_add_rows(const gk_tensor *node, size_t owner, size_t end, Worker *worker) {
    const size_t rows = node_rows(node), columns = node_columns(node), owners = count_owners(node);
    const size_t low = rows * owner / owners, high = rows * end / owners;
    const int32_t *ids = node->inputs[1]->data;
    memset((float *)node->data + low * columns, 0, (high - low) * columns * sizeof(float));
    for (size_t i = 0; i < node_count(node->inputs[1]); i++) {
        TRY(check_index(node, ids[i], rows, worker->error));
        if ((size_t)ids[i] >= low && (size_t)ids[i] < high)
            row_kernels_for(worker->isa)
                ->add_scaled(float_row(node->inputs[0], i), 1, float_row(node, (size_t)ids[i]), columns);
    }
    return true;
}

static void get_rows_backward(gk_tensor *node, gk_tensor *upstream, gk_tensor **gradients) {
    static const Operation operation = {"add_rows", run_add_rows, .count_units = count_owners};
    gradients[0] =
        node_new((gk_tensor){&operation, node->inputs[0]->shape, {node_float_rows(upstream), node->inputs[1]}});
}

gk_tensor *gk_get_rows(gk_tensor *table, gk_tensor *ids) {
    static const Operation operation = {"get_rows", run_get_rows, get_rows_backward};
    TRY(table && (ids = node_indices("get_rows", ids)));
    if (node_size(ids, 3) > 1)
        return node_fail("get_rows", ids, NULL, "the indices have more than three axes");
    const gk_shape shape = GK_SHAPE(node_columns(table), node_size(ids, 0), node_size(ids, 1), node_size(ids, 2));
    const bool readable = type_can_decode(table->type) && table->strides[0] == 1;
    return node_new((gk_tensor){&operation, shape, {readable ? table : node_float_rows(table), ids}});
}

// Forwards it picks each indexed value, and backwards it adds each value at its index.
static bool run_take(const gk_tensor *node, size_t first, size_t end, Worker *worker) {
    const gk_tensor *x = node->inputs[0], *ids = node->inputs[1];
    const bool backwards = node->whole[0];
    for (size_t row = first; row < end; row++) {
        const float *in = float_row(x, row);
        const int32_t *index = index_row(ids, row);
        float *out = memset(float_row(node, row), 0, node_columns(node) * sizeof(float));
        for (size_t i = 0; i < node_columns(ids); i++) {
            TRY(check_index(node, index[i], node_columns(backwards ? node : x), worker->error));
            out[backwards ? (size_t)index[i] : i] += in[backwards ? i : (size_t)index[i]];
        }
    }
    return true;
}

static void take_backward(gk_tensor *node, gk_tensor *upstream, gk_tensor **gradients) {
    static const Operation operation = {"put", run_take};
    gradients[0] =
        node_new((gk_tensor){&operation, node->inputs[0]->shape, {node_float_rows(upstream), node->inputs[1]}, {true}});
}

gk_tensor *gk_take(gk_tensor *x, gk_tensor *ids) {
    static const Operation operation = {"take", run_take, take_backward};
    TRY(x && (ids = node_indices("take", ids)));
    if (!shape_same(shape_with(x->shape, 0, 1), shape_with(ids->shape, 0, 1)))
        return node_fail("take", x, ids, "the rows differ");
    return node_new((gk_tensor){&operation, ids->shape, {node_float_rows(x), ids}});
}

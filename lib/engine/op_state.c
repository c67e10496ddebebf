// Inputs that ops change in place, such as a KV cache.
#include "engine/node.h"

enum { SOURCE, STATE };
enum { NAN_BYTE = 0xff };

static const Operation state_input = {.name = "state"};

gk_tensor *gk_state(gk_graph *graph, gk_shape shape, float *data) { // NOLINT(readability-non-const-parameter)
    return node_add(graph, (gk_tensor){.operation = &state_input, .shape = shape, .data = data, .external = true});
}

gk_tensor *node_kv_cache(gk_graph *graph, TensorType type, gk_shape shape, void *data) {
    gk_tensor *node = gk_state(graph, shape, data);
    TRY(node);
    node->type = type;
    node->strides[2] = node_columns(node);
    node->strides[1] = node_columns(node) * node_size(node, 2);
    return node;
}

bool node_is_state(const char *operation, const gk_tensor *node) {
    TRY(node);
    if (node->operation != &state_input)
        return node_fail(operation, node, NULL, "only a tensor from gk_state can be changed, unlike");
    return true;
}

// Only the new rows are work, so a unit is one matrix of the source.
static size_t count_source_matrices(const gk_tensor *node) {
    return node_size(node->inputs[SOURCE], 2) * node_size(node->inputs[SOURCE], 3);
}

static bool run_store(const gk_tensor *node, size_t matrix, size_t end, Worker *worker) {
    const gk_tensor *x = node->inputs[SOURCE];
    const size_t axis2 = matrix % node_size(x, 2), axis3 = matrix / node_size(x, 2);
    const size_t start =
        node->along.first * node->strides[node->along.axis] + axis2 * node->strides[2] + axis3 * node->strides[3];
    for (size_t row = 0; row < x->shape.size[1]; row++) {
        const float *values = float_at(x, row, axis2, axis3);
        char *out = (char *)node->data + type_bytes(node->type, start + row * node->strides[1]);
        const EncodeTask task = {
            .type = node->type, .values = values, .rows = 1, .columns = node_columns(x), .encoded = out};
        size_t bad = 0;
        if (node->type == TYPE_F32)
            memcpy(out, values, node_columns(x) * sizeof(float));
        else if (!quant_encode(worker->isa, &task, &bad))
            memset(out, NAN_BYTE, type_bytes(node->type, node_columns(x))); // so that it shows in the step's result
    }
    return true;
}

gk_tensor *gk_store(gk_tensor *state, gk_tensor *x, int axis, size_t first) {
    static const Operation operation = {.name = "store", .run = run_store, .count_units = count_source_matrices};
    TRY(node_is_state("store", state) && node_has_axis("store", x, axis));
    const size_t room = node_size(state, axis), count = node_size(x, axis);
    if (!shape_same_but(state->shape, x->shape, axis) || first > room || count > room - first)
        return node_fail("store", state, x, "the state has no room for the values");

    // Values that come from the state itself are copied out before any is overwritten.
    x = x->owner->data == state->data ? gk_cast(x, GK_F32) : node_float_rows(x);
    gk_tensor *node = node_new((gk_tensor){.operation = &operation,
                                           .shape = shape_with(state->shape, axis, first + count),
                                           .inputs = {[SOURCE] = x, [STATE] = state},
                                           .along = {.axis = axis, .first = first},
                                           .type = state->type,
                                           .data = state->data,
                                           .external = true});
    TRY(node);
    memcpy(node->strides, state->strides, sizeof node->strides);
    return node;
}

// Ops that order values.
#include "engine/ops.h"

#include <math.h>
#include <stdlib.h>

// The value above its column, as an integer that sorts the same way.
static uint64_t sort_key(const gk_tensor *x, size_t row, size_t column, bool descending) {
    uint32_t bits = (uint32_t)index_row(x, row)[column] ^ 0x80000000;
    const float value = x->type == TYPE_F32 ? float_row(x, row)[column] : 1;
    if (x->type == TYPE_F32 && !(bits >> 31))
        bits = 0x80000000 - bits;
    return (uint64_t)(isnan(value) ? UINT32_MAX : descending ? ~bits : bits) << 32 | column;
}

static int compare_keys(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

// Moves the smallest `kept` keys to the front, in order. For a few, insertion rejects most keys with one comparison.
static void sort_front(uint64_t *keys, size_t count, size_t kept) {
    if (kept > 32) {
        qsort(keys, count, sizeof *keys, compare_keys);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        const uint64_t key = keys[i];
        size_t place = min_u64(i, kept);
        for (; place && keys[place - 1] > key; place--)
            keys[place] = keys[place - 1];
        keys[place] = key;
    }
}

static bool run_sort(const gk_tensor *node, size_t first, size_t end, Worker *worker) {
    const gk_tensor *x = node->inputs[0];
    const size_t count = node_columns(x), kept = node_columns(node);
    uint64_t *keys = worker_scratch(worker, count * sizeof *keys);
    TRY(keys);
    for (size_t row = first; row < end; row++) {
        int32_t *out = index_row(node, row);
        if (kept == 1 && x->type == TYPE_F32) {
            *out = (int32_t)row_argmax(row_kernels_for(worker->isa), float_row(x, row), count);
            continue;
        }
        for (size_t i = 0; i < count; i++)
            keys[i] = sort_key(x, row, i, node->whole[0]);
        sort_front(keys, count, kept);
        for (size_t i = 0; i < kept; i++)
            out[i] = (int32_t)(keys[i] & INT32_MAX);
    }
    return true;
}

static gk_tensor *sort(const Operation *operation, gk_tensor *x, size_t kept, bool descending) {
    TRY(x);
    if (!kept || kept > node_columns(x) || node_columns(x) > INT32_MAX)
        return node_fail(operation->name, x, NULL, "the count does not fit the rows of");
    return node_new((gk_tensor){operation,
                                shape_with(x->shape, 0, kept),
                                {x->type == TYPE_I32 ? node_dense(x) : node_float_rows(x)},
                                {descending},
                                .type = TYPE_I32});
}

gk_tensor *gk_argsort(gk_tensor *x) {
    static const Operation operation = {"argsort", run_sort};
    return sort(&operation, x, gk_shape_of(x).size[0], false);
}

gk_tensor *gk_top_k(gk_tensor *x, size_t count) {
    static const Operation operation = {"top_k", run_sort};
    return sort(&operation, x, count, true);
}

static bool run_group_ends(const gk_tensor *node, size_t first, size_t end, Worker *worker) {
    const int32_t *ids = node->inputs[0]->data;
    int32_t *ends = memset(node->data, 0, node_columns(node) * sizeof(int32_t));
    for (size_t i = 0; i < node_count(node->inputs[0]); i++) {
        TRY(check_index(node, ids[i], node_columns(node), worker->error));
        ends[ids[i]]++;
    }
    for (size_t group = 1; group < node_columns(node); group++)
        ends[group] += ends[group - 1];
    return true;
}

Grouping node_group(gk_tensor *ids, size_t groups) {
    static const Operation operation = {"experts", run_group_ends};
    ids = gk_reshape(node_indices("experts", ids), GK_SHAPE(shape_count(gk_shape_of(ids))));
    return (Grouping){gk_argsort(ids), node_new((gk_tensor){&operation, GK_SHAPE(groups), {ids}, .type = TYPE_I32})};
}

// Ops that the library uses besides the public ones.
#pragma once

#include "engine/node.h"

typedef struct {
    size_t first, count;
} Span;

gk_tensor *node_combine(gk_tensor *a, Combination combination, gk_tensor *b);

// Rows sorted by group, such as tokens by expert. `ends` is I32: for each group, the row after its last.
typedef struct {
    gk_tensor *order, *ends; // `order` lists the flattened ids' places, by group
} Grouping;

Grouping node_group(gk_tensor *ids, size_t groups);
// [k, n, groups] and [k, rows] give [n, rows].
gk_tensor *node_matmul_groups(gk_tensor *weights, gk_tensor *x, gk_tensor *ends);

// Computing these adds to the caller's `total`. With no `ends`, all rows are one group.

// [n, rows] and [m, rows] add to [n, m, groups]. If they are one tensor, only the lower triangle is sure to be added.
// `groups` picks those that `total` has room for.
gk_tensor *node_add_outer(gk_tensor *a, gk_tensor *b, gk_tensor *ends, Span groups, float *total);
// The squares of [n, rows] add to [n, groups].
gk_tensor *node_add_squares(gk_tensor *x, gk_tensor *ends, double *total);

static inline Span group_rows(const gk_tensor *ends, size_t group, size_t all_rows) {
    const int32_t *end = ends ? ends->data : NULL;
    const size_t first = end && group ? (size_t)end[group - 1] : 0;
    return (Span){first, (end ? (size_t)end[group] : all_rows) - first};
}

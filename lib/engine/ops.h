// Ops that the library uses besides the public ones.
#pragma once

#include "engine/graph.h"
#include "quants/types.h"

// F32, with the values of each row side by side. Copies only if it must.
gk_tensor *node_float_rows(gk_tensor *x);

// As gk_state for [size, heads, tokens, sequences], in F32 or BF16. Each head's tokens lie together, since attention
// reads them together.
gk_tensor *node_kv_cache(gk_graph *graph, TensorType type, gk_shape shape, void *data);

// For each row of logits, a random gradient whose covariance is the Fisher information of their softmax. `signs` is one
// long row of 1 and -1, and the I32 `starts` say where in it each row's own signs begin.
gk_tensor *node_fisher_probe(gk_tensor *logits, gk_tensor *signs, gk_tensor *starts);

typedef struct {
    size_t first, count;
} Span;

// Rows sorted by group, such as tokens by expert. Both are I32.
typedef struct {
    gk_tensor *order; // the places of the flattened ids, by group
    gk_tensor *ends;  // for each group, the row after its last
} Grouping;

// Sorts the same `ids` only once.
Grouping node_group(gk_tensor *ids, size_t groups);
// Where a group's rows lie, once `ends` has been computed. With no `ends`, all rows are one group.
Span group_rows(const gk_tensor *ends, size_t group, size_t all_rows);

// Computing these adds to the caller's `total`. `ends` is optional.

// [n, rows] and [m, rows] add to [n, m, groups]. If they are one tensor, only the lower triangle is sure to be added.
// `groups` picks those that `total` has room for.
gk_tensor *node_add_outer(gk_tensor *a, gk_tensor *b, gk_tensor *ends, Span groups, float *total);
// The same for the lower triangle of [n, n], with no groups. It is faster for a large n.
gk_tensor *node_add_gram(gk_tensor *x, float *total);
// The squares of [n, rows] add to [n, groups].
gk_tensor *node_add_squares(gk_tensor *x, gk_tensor *ends, double *total);

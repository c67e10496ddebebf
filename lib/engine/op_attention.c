// Attention, a block of queries at a time, so that memory grows with the tokens and not with their square.
//
//     P = softmax(scale * Q K' + mask)        result = P V
#include "engine/cache_rows.h"
#include "engine/gemm.h"
#include "engine/node.h"

#include <math.h>

enum { QUERIES, KEYS, VALUES, SINKS, UPSTREAM };
enum { BLOCK_QUERIES = 96, WIDEST_VECTOR = 16, MOST_DIRECT_QUERIES = 8 };

// Attention's products are too small to pay for the scales of integers.
static Precision precision_of(const gk_tensor *node) {
    return node->precision == PRECISION_BF16 || node->precision == PRECISION_INT8 ? PRECISION_BF16 : PRECISION_F32;
}

// Some queries that share a key head, and the keys that any of them sees. The queries are successive tokens of one
// head or, when there is only one token, successive heads, so that a KV cache is read once for all of them.
typedef struct {
    const gk_tensor *node;
    size_t sequence, head, token; // of the first query
    size_t queries;
    bool across_heads;

    size_t key_head, first_key, keys;
    const float *key_rows, *value_rows; // NULL where the KV cache is read directly
    size_t stride;                      // of the rows of these two, which are [keys, queries]
    float *weights;                     // P
    float *slopes;                      // of the cap, for the gradient
} Block;

static size_t query_tokens(const gk_tensor *node) { return node->inputs[QUERIES]->shape.size[2]; }

static size_t heads_per_key_head(const gk_tensor *node) {
    return node_size(node->inputs[QUERIES], 1) / node_size(node->inputs[KEYS], 1);
}

// Causal queries are the last tokens of the keys.
static Span visible_keys(const gk_tensor *node, size_t token) {
    const size_t all = node->inputs[KEYS]->shape.size[2], window = node->attention.window;
    const size_t end = node->attention.causal ? all - query_tokens(node) + token + 1 : all;
    const size_t first = window && window < end ? end - window : 0;
    return (Span){.first = first, .count = end - first};
}

static const void *first_key_row(const Block *block, const gk_tensor *x) {
    const size_t start =
        block->key_head * x->strides[1] + block->first_key * x->strides[2] + block->sequence * x->strides[3];
    return (const char *)x->data + type_bytes(x->type, start);
}

// A KV cache in another type is decoded.
static const float *floats_of(const Block *block, const gk_tensor *x, Worker *worker) {
    if (x->type == TYPE_F32)
        return first_key_row(block, x);

    const size_t count = (block->keys - 1) * x->strides[2] + node_columns(x);
    float *values = worker_scratch(worker, count * sizeof(float));
    TRY(values);
    quant_decode(worker->isa, x->type, first_key_row(block, x), values, count);
    return values;
}

static bool can_read_directly(const gk_tensor *x) {
    return x->type == TYPE_BF16 && node_columns(x) % 2 == 0 && node_columns(x) <= MOST_CACHE_COLUMNS;
}

static bool reads_cache_directly(const Block *block) {
    gk_tensor *const *inputs = block->node->inputs;
    return block->across_heads && block->queries <= MOST_DIRECT_QUERIES && can_read_directly(inputs[KEYS]) &&
           can_read_directly(inputs[VALUES]);
}

// Completes a block whose queries are set.
static bool start_block(Block *block, Worker *worker) {
    const gk_tensor *node = block->node;
    const Span last = visible_keys(node, block->across_heads ? block->token : block->token + block->queries - 1);
    block->key_head = block->head / heads_per_key_head(node);
    block->first_key = visible_keys(node, block->token).first;
    block->keys = last.first + last.count - block->first_key;
    block->stride = round_up(block->keys, 2 * WIDEST_VECTOR) + WIDEST_VECTOR; // an odd number of cache lines

    const size_t bytes = block->queries * block->stride * sizeof(float);
    worker->scratch_in_use = 0;
    if (!reads_cache_directly(block)) {
        TRY(block->key_rows = floats_of(block, node->inputs[KEYS], worker));
        TRY(block->value_rows = floats_of(block, node->inputs[VALUES], worker));
    }
    TRY(block->weights = worker_scratch(worker, bytes));
    if (node->inputs[UPSTREAM])
        TRY(block->slopes = worker_scratch(worker, bytes));
    return true;
}

static Block block_of_tokens(const gk_tensor *node, size_t sequence, size_t head, size_t index) {
    const size_t token = index * BLOCK_QUERIES, queries = min_u64(BLOCK_QUERIES, query_tokens(node) - token);
    return (Block){.node = node, .sequence = sequence, .head = head, .token = token, .queries = queries};
}

// The block's rows of an input.
static Operand rows_of(const Block *block, int input) {
    const gk_tensor *x = block->node->inputs[input];
    if (input == KEYS || input == VALUES)
        return operand_of_rows(input == KEYS ? block->key_rows : block->value_rows, x->strides[2]);
    return operand_of_rows(float_at(x, block->head, block->token, block->sequence),
                           x->strides[block->across_heads ? 1 : 2]);
}

static Operand transposed(Operand rows) { return operand_of_columns(rows.data, rows.line_stride); }

// Turns one query's row of Q K' into its row of P.
static void weigh_scores(const RowKernels *kernels, const Block *block, size_t query) {
    const gk_tensor *node = block->node, *sinks = node->inputs[SINKS];
    float *row = block->weights + query * block->stride;
    float scale = node->attention.scale;
    if (node->attention.cap > 0) {
        kernels->affine(row, scale / node->attention.cap, 0, NULL, row, block->keys);
        if (block->slopes)
            kernels->slope[GK_TANH](row, NULL, block->slopes + query * block->stride, block->keys);
        kernels->function[GK_TANH](row, NULL, row, block->keys);
        scale = node->attention.cap;
    }

    // Masking up to whole vectors spares the loops their slow ends.
    const Span visible = visible_keys(node, block->across_heads ? block->token : block->token + query);
    const size_t first = visible.first - block->first_key, end = first + visible.count;
    const size_t start = first / WIDEST_VECTOR * WIDEST_VECTOR, stop = round_up(end, WIDEST_VECTOR);
    for (size_t key = start; key < first; key++)
        row[key] = -INFINITY;
    for (size_t key = end; key < stop; key++)
        row[key] = -INFINITY;

    const size_t head = block->across_heads ? block->head + query : block->head;
    row_softmax(kernels, row + start, scale, sinks ? float_row(sinks, 0)[head] : -INFINITY, row + start, stop - start);
    memset(row, 0, start * sizeof(float));
    memset(row + stop, 0, (block->stride - stop) * sizeof(float));
}

static bool find_weights(const Block *block, Worker *worker) {
    const Gemm scores = {.left = rows_of(block, QUERIES),
                         .right = rows_of(block, KEYS),
                         .out = block->weights,
                         .out_stride = block->stride,
                         .rows = block->queries,
                         .columns = block->keys,
                         .depth = node_columns(block->node->inputs[KEYS])};
    TRY(gemm_run(&scores, worker));

    const RowKernels *kernels = row_kernels_for(worker->isa);
    for (size_t query = 0; query < block->queries; query++)
        weigh_scores(kernels, block, query);
    return true;
}

static size_t blocks_per_head(const gk_tensor *node) { return divide_up(query_tokens(node), BLOCK_QUERIES); }

static size_t count_key_heads(const gk_tensor *node) { return node_size(node->inputs[KEYS], 1) * node_size(node, 3); }

static size_t count_blocks(const gk_tensor *node) {
    if (query_tokens(node) == 1)
        return count_key_heads(node);
    return blocks_per_head(node) * node_size(node, 1) * node_size(node, 3);
}

static Block block_at(const gk_tensor *node, size_t unit) {
    const size_t heads = node_size(node, 1);
    if (query_tokens(node) == 1) {
        const size_t group = heads_per_key_head(node), head = unit * group;
        return (Block){
            .node = node, .sequence = head / heads, .head = head % heads, .queries = group, .across_heads = true};
    }

    // A head's last blocks see the most keys, so they start first.
    const size_t blocks = blocks_per_head(node), head = unit / blocks;
    return block_of_tokens(node, head / heads, head % heads, blocks - 1 - unit % blocks);
}

static CacheRows cache_rows_of(const Block *block, const gk_tensor *x) {
    return (CacheRows){
        .values = first_key_row(block, x), .rows = block->keys, .columns = node_columns(x), .stride = x->strides[2]};
}

static void attend_directly(const Block *block, Isa isa) {
    const gk_tensor *node = block->node;
    const CacheKernels *kernels = cache_kernels_for(isa);
    const CacheRows keys = cache_rows_of(block, node->inputs[KEYS]),
                    values = cache_rows_of(block, node->inputs[VALUES]);
    for (size_t query = 0; query < block->queries; query++) {
        float *weights = block->weights + query * block->stride;
        kernels->dot_rows(keys, float_at(node->inputs[QUERIES], block->head + query, 0, block->sequence), values,
                          weights);
        weigh_scores(row_kernels_for(isa), block, query);
        kernels->mix_rows(values, weights, float_at(node, block->head + query, 0, block->sequence));
    }
}

static bool run_attention(const gk_tensor *node, size_t unit, size_t end, Worker *worker) {
    Block block = block_at(node, unit);
    TRY(start_block(&block, worker));
    if (reads_cache_directly(&block)) {
        attend_directly(&block, worker->isa);
        return true;
    }
    TRY(find_weights(&block, worker));

    const Gemm mix = {.left = operand_of_rows(block.weights, block.stride),
                      .right = transposed(rows_of(&block, VALUES)),
                      .out = float_at(node, block.head, block.token, block.sequence),
                      .out_stride = node->strides[block.across_heads ? 1 : 2],
                      .rows = block.queries,
                      .columns = node_columns(node),
                      .depth = block.keys,
                      .precision = precision_of(node)};
    return gemm_run(&mix, worker);
}

// With G the upstream gradient, and dS that of Q K', which is G V' taken back through the softmax and the cap:
//     dV += P' G        dQ = dS K        dK += dS' Q
// A row of the gradient's node holds, for one key head and token: its queries' gradients, the key's and the value's.
static bool add_gradients(const Block *block, Worker *worker) {
    const gk_tensor *node = block->node;
    const size_t key_size = node_columns(node->inputs[KEYS]), value_size = node_columns(node->inputs[VALUES]);
    const size_t group = heads_per_key_head(node);
    float *of_queries = float_at(node, block->key_head, block->token, block->sequence) + block->head % group * key_size;
    float *of_keys = float_at(node, block->key_head, block->first_key, block->sequence) + group * key_size;
    float *of_scores = worker_scratch(worker, block->queries * block->stride * sizeof(float));
    TRY(of_scores);
    TRY(find_weights(block, worker));

    const Gemm values = {.left = operand_of_columns(block->weights, block->stride),
                         .right = transposed(rows_of(block, UPSTREAM)),
                         .out = of_keys + key_size,
                         .out_stride = node->strides[2],
                         .rows = block->keys,
                         .columns = value_size,
                         .depth = block->queries,
                         .add = true,
                         .precision = precision_of(node)};
    TRY(gemm_run(&values, worker));

    const Gemm weights = {.left = rows_of(block, UPSTREAM),
                          .right = rows_of(block, VALUES),
                          .out = of_scores,
                          .out_stride = block->stride,
                          .rows = block->queries,
                          .columns = block->keys,
                          .depth = value_size,
                          .precision = precision_of(node)};
    TRY(gemm_run(&weights, worker));
    const RowKernels *kernels = row_kernels_for(worker->isa);
    for (size_t start = 0; start < block->queries * block->stride; start += block->stride) {
        float *row = of_scores + start;
        row_softmax_backward(kernels, block->weights + start, row, node->attention.scale, row, block->keys);
        if (node->attention.cap > 0)
            kernels->affine(row, 1, 0, block->slopes + start, row, block->keys);
    }

    const Gemm queries = {.left = operand_of_rows(of_scores, block->stride),
                          .right = transposed(rows_of(block, KEYS)),
                          .out = of_queries,
                          .out_stride = node->strides[2],
                          .rows = block->queries,
                          .columns = key_size,
                          .depth = block->keys,
                          .precision = precision_of(node)};
    TRY(gemm_run(&queries, worker));

    const Gemm keys = {.left = operand_of_columns(of_scores, block->stride),
                       .right = transposed(rows_of(block, QUERIES)),
                       .out = of_keys,
                       .out_stride = node->strides[2],
                       .rows = block->keys,
                       .columns = key_size,
                       .depth = block->queries,
                       .add = true,
                       .precision = precision_of(node)};
    return gemm_run(&keys, worker);
}

static bool run_attention_gradient(const gk_tensor *node, size_t unit, size_t end, Worker *worker) {
    const size_t key_head = unit % node_size(node, 1), sequence = unit / node_size(node, 1);
    const size_t group = heads_per_key_head(node), row_bytes = node_columns(node) * sizeof(float);
    for (size_t token = 0; token < node->shape.size[2]; token++)
        memset(float_at(node, key_head, token, sequence), 0, row_bytes);

    for (size_t index = 0; index < blocks_per_head(node); index++) {
        for (size_t head = key_head * group; head < (key_head + 1) * group; head++) {
            Block block = block_of_tokens(node, sequence, head, index);
            TRY(start_block(&block, worker));
            TRY(add_gradients(&block, worker));
        }
    }
    return true;
}

static void attention_backward(gk_tensor *node, gk_tensor *upstream, gk_tensor **gradients) {
    static const Operation operation = {
        .name = "attention_gradient", .run = run_attention_gradient, .count_units = count_key_heads};
    gk_tensor *queries = node->inputs[QUERIES], *keys = node->inputs[KEYS], *values = node->inputs[VALUES];
    const size_t key_size = node_columns(keys), value_size = node_columns(values);
    const size_t group_size = heads_per_key_head(node) * key_size;
    const size_t tokens = max_u64(node_size(keys, 2), query_tokens(node));
    gk_tensor *all = node_new((gk_tensor){
        .operation = &operation,
        .shape = GK_SHAPE(group_size + key_size + value_size, node_size(keys, 1), tokens, node_size(keys, 3)),
        .inputs = {queries, keys, values, node->inputs[SINKS], node_float_rows(upstream)},
        .attention = node->attention});

    gk_tensor *by_query = gk_slice(all, 2, 0, query_tokens(node)), *by_key = gk_slice(all, 2, 0, node_size(keys, 2));
    gradients[QUERIES] = gk_reshape(gk_slice(by_query, 0, 0, group_size), queries->shape);
    gradients[KEYS] = gk_slice(by_key, 0, group_size, key_size);
    gradients[VALUES] = gk_slice(by_key, 0, group_size + key_size, value_size);
}

static gk_tensor *readable_rows(gk_tensor *x) {
    const bool is_compact_cache = x->type == TYPE_BF16 && x->strides[0] == 1 && x->strides[2] <= x->strides[1];
    return is_compact_cache ? x : node_float_rows(x);
}

gk_tensor *gk_attention(gk_tensor *queries, gk_tensor *keys, gk_tensor *values, const gk_attention_settings *settings) {
    static const Operation operation = {
        .name = "attention", .run = run_attention, .backward = attention_backward, .count_units = count_blocks};
    TRY(queries && keys && values);
    if (node_columns(queries) != node_columns(keys) || node_size(queries, 1) % node_size(keys, 1) ||
        node_size(queries, 3) != node_size(keys, 3) || (settings->causal && node_size(queries, 2) > node_size(keys, 2)))
        return node_fail("attention", queries, keys, "the queries do not fit the keys");
    if (!shape_same_but(keys->shape, values->shape, 0))
        return node_fail("attention", keys, values, "the keys do not fit the values");

    gk_tensor *sinks = node_float_rows(gk_reshape(settings->sinks, GK_SHAPE(node_size(queries, 1))));
    const AttentionParameters parameters = {
        .causal = settings->causal,
        .window = settings->causal ? settings->window : 0,
        .scale = settings->scale > 0 ? settings->scale : 1 / sqrtf((float)node_columns(keys)),
        .cap = settings->cap,
    };
    return node_new((gk_tensor){.operation = &operation,
                                .shape = shape_with(queries->shape, 0, node_columns(values)),
                                .inputs = {node_float_rows(queries), readable_rows(keys), readable_rows(values), sinks},
                                .attention = parameters});
}

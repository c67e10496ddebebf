// Linear attention with a matrix of state for each head: the delta rule, and RWKV's wkv.
#include "engine/node.h"

enum { QUERIES, KEYS, VALUES, DECAY, STRENGTH, UPSTREAM };
// The gradient keeps the state at the start of each run of tokens, and computes those within it again.
enum { RUN_TOKENS = 16 };

static size_t count_heads(const gk_tensor *node) { return node_size(node, 1) * node_size(node, 3); }

static float *at_token(const gk_tensor *x, size_t unit, size_t token) {
    return float_at(x, unit % node_size(x, 1), token, unit / node_size(x, 1));
}

static RecurrenceToken token_of(const gk_tensor *node, size_t unit, size_t token) {
    gk_tensor *const *in = node->inputs;
    return (RecurrenceToken){at_token(in[QUERIES], unit, token),
                             at_token(in[KEYS], unit, token),
                             at_token(in[VALUES], unit, token),
                             at_token(in[DECAY], unit, token),
                             in[STRENGTH] ? at_token(in[STRENGTH], unit, token) : NULL,
                             node_columns(in[KEYS]),
                             node_columns(in[VALUES]),
                             in[DECAY]->strides[0]};
}

static float *zeros(Worker *worker, size_t count) {
    float *values = worker_scratch(worker, count * sizeof(float));
    return values ? memset(values, 0, count * sizeof(float)) : NULL;
}

static bool run_recurrence(const gk_tensor *node, size_t unit, size_t end, Worker *worker) {
    float *state = zeros(worker, node_columns(node->inputs[KEYS]) * node_columns(node));
    float *surprise = zeros(worker, node_columns(node));
    TRY(state && surprise);
    for (size_t i = 0; i < node_size(node, 2); i++) {
        const RecurrenceToken token = token_of(node, unit, i);
        row_kernels_for(worker->isa)->recur(&token, state, state, surprise, at_token(node, unit, i));
    }
    return true;
}

// `out` gets the gradients of the query, the key, the decay, the value and the strength, in that order.
// `carried` goes from the gradient of the state after the token to that of the state before it.
static void step_back(const RowKernels *kernels, const RecurrenceToken *token, const float *before,
                      const float *surprise, const float *upstream, float *carried, float *out) {
    const size_t keys = token->key_size, size = token->value_size;
    const float *after = before + keys * size, strength = token->strength ? *token->strength : 1;
    float *of_value = memset(out + 3 * keys, 0, size * sizeof(float));
    for (size_t i = 0; i < keys; i++) {
        kernels->add_scaled(upstream, token->query[i], carried + i * size, size);
        out[i] = kernels->dot(after + i * size, upstream, size);
        out[keys + i] = strength * kernels->dot(carried + i * size, surprise, size);
        kernels->add_scaled(carried + i * size, token->key[i], of_value, size);
    }
    of_value[size] = kernels->dot(of_value, surprise, size);
    kernels->affine(of_value, strength, 0, NULL, of_value, size);
    for (size_t i = 0; i < keys; i++) {
        const float decay = token->decay[i * token->decay_step];
        if (token->strength) {
            kernels->add_scaled(of_value, -token->key[i], carried + i * size, size);
            out[keys + i] -= decay * kernels->dot(before + i * size, of_value, size);
        }
        out[2 * keys + i] = kernels->dot(carried + i * size, before + i * size, size);
        kernels->affine(carried + i * size, decay, 0, NULL, carried + i * size, size);
    }
}

static bool run_recurrence_gradient(const gk_tensor *node, size_t unit, size_t end, Worker *worker) {
    const RowKernels *kernels = row_kernels_for(worker->isa);
    const size_t size = node_columns(node->inputs[VALUES]), state = node_columns(node->inputs[KEYS]) * size;
    const size_t tokens = node_size(node, 2), runs = divide_up(tokens, RUN_TOKENS);
    float *starts = zeros(worker, (runs + 1) * state), *states = zeros(worker, (RUN_TOKENS + 1) * state);
    float *surprises = zeros(worker, RUN_TOKENS * size), *unused = zeros(worker, size), *carried = zeros(worker, state);
    TRY(starts && states && surprises && unused && carried);
    for (size_t i = 0; i < tokens; i++) {
        const RecurrenceToken token = token_of(node, unit, i);
        float *next = starts + (i / RUN_TOKENS + 1) * state;
        kernels->recur(&token, i % RUN_TOKENS ? next : next - state, next, surprises, unused);
    }
    for (size_t run = runs; run--;) {
        const size_t first = run * RUN_TOKENS, count = min_u64(RUN_TOKENS, tokens - first);
        memcpy(states, starts + run * state, state * sizeof(float));
        for (size_t i = 0; i < count; i++) {
            const RecurrenceToken token = token_of(node, unit, first + i);
            kernels->recur(&token, states + i * state, states + (i + 1) * state, surprises + i * size, unused);
        }
        for (size_t i = count; i--;) {
            const RecurrenceToken token = token_of(node, unit, first + i);
            step_back(kernels, &token, states + i * state, surprises + i * size,
                      at_token(node->inputs[UPSTREAM], unit, first + i), carried, at_token(node, unit, first + i));
        }
    }
    return true;
}

static void recurrence_backward(gk_tensor *node, gk_tensor *upstream, gk_tensor **gradients) {
    static const Operation operation = {"recurrence_gradient", run_recurrence_gradient, .count_units = count_heads};
    const size_t keys = node_columns(node->inputs[KEYS]), size = node_columns(node);
    gk_tensor gradient = {&operation, shape_with(node->shape, 0, 3 * keys + size + 1)};
    memcpy(gradient.inputs, node->inputs, sizeof node->inputs);
    gradient.inputs[UPSTREAM] = node_float_rows(upstream);
    gk_tensor *all = node_new(gradient);
    gradients[QUERIES] = gk_slice(all, 0, 0, keys);
    gradients[KEYS] = gk_slice(all, 0, keys, keys);
    gradients[DECAY] = gk_slice(all, 0, 2 * keys, keys);
    gradients[VALUES] = gk_slice(all, 0, 3 * keys, size);
    gradients[STRENGTH] = gk_slice(all, 0, 3 * keys + size, 1);
}

static gk_tensor *recurrence(gk_tensor *queries, gk_tensor *keys, gk_tensor *values, gk_tensor *decay,
                             gk_tensor *strength) {
    static const Operation operation = {"recurrence", run_recurrence, recurrence_backward, count_heads};
    TRY(queries && keys && values && decay);
    if (!shape_same(queries->shape, keys->shape) ||
        !shape_same(shape_with(keys->shape, 0, 1), shape_with(values->shape, 0, 1)))
        return node_fail("recurrence", keys, values, "the queries, keys and values do not fit");
    return node_new((gk_tensor){&operation,
                                values->shape,
                                {node_float_rows(queries), node_float_rows(keys), node_float_rows(values),
                                 gk_broadcast(node_float_rows(decay), keys->shape),
                                 gk_broadcast(node_float_rows(strength), shape_with(keys->shape, 0, 1))}});
}

gk_tensor *gk_delta_rule(gk_tensor *queries, gk_tensor *keys, gk_tensor *values, gk_tensor *decay,
                         gk_tensor *strength) {
    return strength ? recurrence(queries, keys, values, decay, strength) : NULL;
}

// A token reads the state from before it, so each state is read by the next token's receptance.
gk_tensor *gk_wkv(gk_tensor *receptance, gk_tensor *keys, gk_tensor *values, gk_tensor *decay, gk_tensor *bonus) {
    const size_t tokens = gk_shape_of(receptance).size[2];
    gk_tensor *early = recurrence(gk_slice(gk_pad(receptance, 2, 0, 1), 2, 1, tokens), keys, values, decay, NULL);
    gk_tensor *own = gk_mul(values, gk_sum(gk_mul(gk_mul(receptance, keys), bonus), 0));
    return gk_add(gk_slice(gk_pad(early, 2, 1, 0), 2, 0, tokens), own);
}

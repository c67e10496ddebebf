// Sends the probe back through the network, and adds each matrix's inputs and gradients to its Hessians. Only the
// current step's Hessians are in memory.
#include "calibrate/fisher_sums.h"

#include "calibrate/fisher_probe.h"

#include <assert.h>
#include <stdlib.h>

enum { CACHE_LINE = 64 };

// One of the step's matrices, while its sums are in memory.
typedef struct {
    const MatrixSensitivity *matrix;
    Scratch hessians;
    const WorkFile *destination;
    double *expert_diagonals; // this batch's share, behind the Hessians in their buffer; NULL for a dense matrix
    gk_tensor *token_weights; // the current slice's; NULL if none are kept
} OpenMatrix;

typedef struct {
    const FisherPlace *place;
    const float *signs;
    OpenMatrix open[MAX_USES];
    size_t open_count;
} Fisher;

// Loads the sums so far. A tied matrix is visited twice in each batch: in the head, then as the embedding.
static bool load_sums(const FisherPlace *place, size_t step, size_t tensor, OpenMatrix *open, Error *error) {
    const bool is_tied = tensor == place->network->embedding && tensor == place->network->output;
    const size_t per_batch = is_tied ? 2 : 1, visit = place->batch * per_batch + (is_tied && step == 0);
    const size_t later_visits = place->batch_count * per_batch - 1 - visit;
    const WorkFile *copies[] = {place->sensitivity->file, place->spare};
    open->destination = copies[later_visits % 2];

    const size_t bytes = hessian_floats(open->matrix) * sizeof(float);
    if (visit > 0)
        return work_read(copies[1 - later_visits % 2], open->matrix->hessians, open->hessians.bytes, bytes, error);
    memset(open->hessians.bytes, 0, bytes);
    return true;
}

// Every slice of a step has the same matrices in the same order, so the first slice loads them.
static OpenMatrix *open_matrix(Fisher *fisher, size_t step, size_t index, size_t tensor, Error *error) {
    assert(index < MAX_USES && index <= fisher->open_count);
    OpenMatrix *open = &fisher->open[index];
    if (index < fisher->open_count)
        return open;
    fisher->open_count++;
    open->matrix = &fisher->place->sensitivity->matrices[tensor];

    const size_t floats = hessian_floats(open->matrix);
    const size_t padded_bytes = round_up(floats * sizeof(float), CACHE_LINE);
    const size_t expert_bytes = open->matrix->experts > 1 ? floats * sizeof(double) : 0;
    char *buffer = scratch_reserve(&open->hessians, padded_bytes + expert_bytes, error);
    TRY(buffer);
    TRY(load_sums(fisher->place, step, tensor, open, error));

    open->expert_diagonals = NULL;
    if (expert_bytes)
        open->expert_diagonals = memset(buffer + padded_bytes, 0, expert_bytes);
    return open;
}

// hessian += x x', within the blocks. The sums average their rounding errors out, so 8 bits are enough.
static void add_outer_products(Slice *slice, gk_tensor *x, BlockDiagonal blocks, float *hessian) {
    const Precision usual = graph_set_precision(slice->pass.graph, PRECISION_INT8);
    for (size_t index = 0; index < block_count(blocks); index++) {
        gk_tensor *part = gk_slice(x, 0, block_start(blocks, index), block_size(blocks, index));
        gk_tensor *sum = node_add_gram(part, hessian + block_offset(blocks, index));
        outputs_add(slice->pass.graph, &slice->outputs, sum);
    }
    graph_set_precision(slice->pass.graph, usual);
}

// An error in a row of the embedding is an error in the residual, so its columns are weighed by g g'.
static void add_embedding(Slice *slice, OpenMatrix *open, gk_tensor *gradient) {
    open->token_weights = NULL;
    add_outer_products(slice, gradient, open->matrix->inputs, open->hessians.bytes);
}

static void add_product(Slice *slice, OpenMatrix *open, const Use *use, gk_tensor *gradient) {
    const MatrixSensitivity *matrix = open->matrix;
    open->token_weights = NULL;
    if (!matrix->columns)
        return;

    gk_tensor *token_weights = gk_sum(gk_apply(gradient, GK_SQUARE), 0); // |g|^2
    if (use->order)
        token_weights = gk_get_rows(token_weights, use->order);
    gk_tensor *inputs = gk_mul(use->input, gk_apply(token_weights, GK_SQRT)); // |g| x
    if (matrix->experts > 1) {
        outputs_add(slice->pass.graph, &slice->outputs, node_add_squares(inputs, use->ends, open->expert_diagonals));
        return;
    }

    float *hessians = open->hessians.bytes;
    open->token_weights = token_weights;
    outputs_add(slice->pass.graph, &slice->outputs, token_weights);
    add_outer_products(slice, inputs, matrix->inputs, hessians);
    add_outer_products(slice, unit_rows(gradient), matrix->outputs, hessians + input_hessian_floats(matrix));
}

static bool build_sums(void *context, Slice *slice, Error *error) {
    Fisher *fisher = context;
    const Pass *pass = &slice->pass;
    if (!slice->upstream)
        slice->upstream =
            fisher_probe(pass->graph, slice->result, fisher->signs, fisher->place->first_token + slice->first_token);

    // In step 0, the embedding comes before the products.
    const size_t first_use = slice->step == 0 ? 1 : 0;
    gk_tensor *outputs[1 + MAX_USES] = {pass->embedded}, *gradients[1 + MAX_USES];
    for (size_t i = 0; i < pass->use_count; i++)
        outputs[first_use + i] = pass->uses[i].output;
    TRY(slice_gradients(slice, outputs, first_use + pass->use_count, gradients, error));

    if (slice->step == 0) {
        OpenMatrix *open = open_matrix(fisher, slice->step, 0, fisher->place->network->embedding, error);
        TRY(open);
        add_embedding(slice, open, gradients[0]);
    }
    for (size_t i = 0; i < pass->use_count; i++) {
        OpenMatrix *open = open_matrix(fisher, slice->step, first_use + i, pass->uses[i].tensor, error);
        TRY(open);
        add_product(slice, open, &pass->uses[i], gradients[first_use + i]);
    }
    return true;
}

static bool write_token_weights(void *context, const Slice *slice, Error *error) {
    const Fisher *fisher = context;
    const uint64_t skipped = (fisher->place->first_token + slice->first_token) * sizeof(float);
    for (const OpenMatrix *open = fisher->open; open < fisher->open + fisher->open_count; open++)
        if (open->token_weights)
            TRY(work_write(fisher->place->sensitivity->file, open->matrix->token_weights + skipped,
                           gk_data(open->token_weights), slice->tokens * sizeof(float), error));
    return true;
}

static bool write_hessians(void *context, Error *error) {
    Fisher *fisher = context;
    for (const OpenMatrix *open = fisher->open; open < fisher->open + fisher->open_count; open++) {
        float *hessians = open->hessians.bytes;
        const size_t floats = hessian_floats(open->matrix);
        if (open->expert_diagonals)
            for (size_t i = 0; i < floats; i++)
                hessians[i] += (float)open->expert_diagonals[i];
        TRY(work_write(open->destination, open->matrix->hessians, hessians, floats * sizeof(float), error));
    }
    fisher->open_count = 0;
    return true;
}

static void free_buffers(void *context) {
    Fisher *fisher = context;
    for (size_t i = 0; i < MAX_USES; i++)
        free(fisher->open[i].hessians.bytes);
}

bool fisher_sums_start(Arena *arena, const FisherPlace *place, BackwardHooks *hooks, Error *error) {
    Fisher *fisher = ARENA_NEW(arena, Fisher, 1, error);
    TRY(fisher);
    fisher->place = place;
    TRY(arena_defer(arena, free_buffers, fisher, error));
    TRY(fisher->signs = fisher_probe_signs(arena, place->network->vocabulary, error));
    *hooks = (BackwardHooks){
        .build = build_sums, .after_slice = write_token_weights, .after_step = write_hessians, .context = fisher};
    return true;
}

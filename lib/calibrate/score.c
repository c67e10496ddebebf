// Runs the head on the scored tokens, a bounded number of rows at a time.
#include "calibrate/score.h"

#include "base/numbers.h"
#include "engine/rows.h"
#include "execution/tasks.h"

#include <math.h>

// Rows of logits take about this much memory. A GEMM needs some rows to be fast, and gains nothing from very many.
#define HEAD_BYTES (64 * MIB)
enum { LEAST_HEAD_ROWS = 128, MOST_HEAD_ROWS = 1024 };

// Computed rows of logits.
typedef struct {
    const Network *network;
    Chunks chunks;
    size_t first; // the first row's number within the batch
    const float *logits, *reference;
    const LogitsFile *file;
    const Scores *scores;
} Rows;

size_t head_rows(const Network *network) {
    return min_u64(max_u64(HEAD_BYTES / sizeof(float) / network->vocabulary, LEAST_HEAD_ROWS), MOST_HEAD_ROWS);
}

uint64_t head_bytes(const Network *network) {
    const uint64_t logits = head_rows(network) * network->vocabulary * sizeof(float);
    return tensor_bytes(network_tensor(network, network->output)->data) + logits;
}

static size_t token_of_row(Chunks chunks, size_t row) {
    const size_t scored = scored_per_chunk(chunks.length);
    return row / scored * chunks.length + first_scored(chunks.length) + row % scored;
}

// log p = logit - log_total, and the KL divergence is the sum of p0 (log p0 - log p), where p0 is the reference's.
static bool score_row(void *context, uint64_t index, Worker *worker) {
    const Rows *rows = context;
    const RowKernels *kernels = row_kernels_for(worker->isa);
    const size_t count = rows->network->vocabulary, number = rows->scores->count + index;
    const size_t place = token_of_row(rows->chunks, rows->first + index);
    const size_t chunk = rows->chunks.skipped + place / rows->chunks.length + 1;
    const int32_t next = rows->chunks.tokens[place + 1];

    const float *logits = rows->logits + index * count;
    const float log_total = row_log_total(kernels, logits, count);
    if (!isfinite(log_total))
        FAIL(worker->error, "%s: in chunk %zu an activation is not finite after tensor %s; the model is damaged",
             rows->network->path, chunk, network_tensor(rows->network, rows->network->output)->name);
    TokenScore *score = &rows->scores->items[number];
    *score = (TokenScore){.loss = log_total - logits[next]};

    if (rows->file && (rows->file->output || rows->file->earlier))
        return logits_file_write(rows->file, number, logits, log_total, worker);
    if (!rows->file && !rows->reference)
        return true;

    // A file holds log probabilities, cut off below.
    const float *reference = NULL;
    float reference_total = 0, cut_off = -INFINITY;
    if (rows->file) {
        TRY(reference = logits_file_read(rows->file, number, worker));
        cut_off = -LOGITS_RANGE;
    } else {
        reference = rows->reference + index * count;
        reference_total = row_log_total(kernels, reference, count);
    }

    score->reference_loss = reference_total - reference[next];
    score->divergence =
        kernels->divergence(reference, reference_total, cut_off, logits, log_total - reference_total, count);
    score->same_top = row_argmax(kernels, logits, count) == row_argmax(kernels, reference, count);
    if (!isfinite(score->reference_loss + score->divergence + reference_total))
        FAIL(worker->error, "in chunk %zu the reference's logits are not finite", chunk);
    return true;
}

static gk_tensor *scored_tokens(const Pass *pass, size_t first, size_t count) {
    int32_t *places = graph_allocate(pass->graph, count, sizeof *places);
    TRY(places);
    for (size_t i = 0; i < count; i++)
        places[i] = (int32_t)token_of_row(pass->chunks, first + i);
    return gk_input(pass->graph, GK_I32, GK_SHAPE(count), places);
}

static gk_tensor *logits_of(const Batch *batch, gk_tensor *places) {
    Pass pass = batch->pass;
    return pass_step(&pass, network_steps(pass.network), gk_get_rows(pass_input(&pass, batch->residuals), places));
}

static bool score_rows(const ScoredGroup *group, size_t first, size_t count, Error *error) {
    const Pass *pass = &group->batches[0].pass;
    gk_graph *graph = pass->graph;
    gk_graph_clear(graph);
    gk_tensor *places = scored_tokens(pass, first, count);

    Outputs logits = {0};
    for (size_t i = 0; i < group->count; i++)
        outputs_add(graph, &logits, logits_of(&group->batches[i], places));
    gk_tensor *reference = NULL;
    if (group->reference) {
        reference = logits_of(group->reference, places);
        outputs_add(graph, &logits, reference);
    }
    TRY(graph_compute(graph, logits.items, logits.count, error));

    for (size_t i = 0; i < group->count; i++) {
        Rows rows = {.network = group->batches[i].pass.network,
                     .chunks = pass->chunks,
                     .first = first,
                     .logits = gk_data(logits.items[i]),
                     .reference = gk_data(reference),
                     .file = group->file,
                     .scores = group->scores[i]};
        TRY(run_tasks(count, score_row, &rows, graph_execution(graph), error));
        group->scores[i]->count += count;
    }
    return progress_add(group->batches[0].progress, 0, error);
}

bool score_batches(const ScoredGroup *group, Error *error) {
    const Pass *pass = &group->batches[0].pass;
    const size_t total = pass->chunks.count * scored_per_chunk(pass->chunks.length);
    const size_t most = divide_up(total, divide_up(total, head_rows(pass->network)));
    for (size_t first = 0; first < total; first += most)
        TRY(score_rows(group, first, min_u64(most, total - first), error));

    for (size_t i = 0; i < group->count; i++)
        network_release(group->batches[i].pass.network);
    if (group->reference)
        network_release(group->reference->pass.network);
    return true;
}

bool score_batch(const Batch *batch, const Batch *reference, const LogitsFile *file, Scores *scores, Error *error) {
    const ScoredGroup one = {.batches = batch, .scores = &scores, .count = 1, .reference = reference, .file = file};
    return score_batches(&one, error);
}

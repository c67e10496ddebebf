// Scores models batch by batch. The reference runs once for all of them.
#include "job/eval_job.h"

#include "base/numbers.h"

#include <limits.h>

// Below this, the weights' own rounding is several times that of rotated bytes.
#define COARSE_BITS_PER_WEIGHT 6
// What more models may take, so that one run of the reference's head serves them all.
#define GROUP_BYTES (384 * MIB)
enum { LARGEST_GROUP = 16, USUAL_OWN_TOKENS = 8192 };

// Models take turns in these batches, a group at a time.
typedef struct {
    Batch reference, models[LARGEST_GROUP];
    size_t group_size;
} Batches;

static Network *first_network(const EvalJob *job) { return job->reference ? job->reference : job->models[0].network; }

static bool open_models(Arena *arena, EvalJob *job, const Execution *execution, Error *error) {
    EvalOptions *options = &job->options;
    if (options->reference) {
        TextRunOptions run = options->run;
        run.adapters = options->reference_adapters;
        TRY(job->reference = open_network(arena, options->reference, &run, execution, &job->notes, error));
        options->run.destination = run.destination; // it has gained the reference's files
    }

    TRY(job->models = ARENA_NEW(arena, Evaluated, options->models.count, error));
    for (size_t i = 0; i < options->models.count; i++) {
        Network *network = open_network(arena, options->models.items[i], &options->run, execution, &job->notes, error);
        TRY(network);
        job->models[i].network = network;
        for (size_t file = 0; file < network->model.files.count; file++)
            job->models[i].bytes += network->model.files.items[file]->status.size;

        const Network *first = first_network(job);
        if (!vocabularies_match(&first->model.metadata, &network->model.metadata, error))
            FAIL_WITHIN(error, "%s and %s", first->path, network->path);
        if (network->vocabulary != first->vocabulary)
            FAIL(error, "%s and %s: the vocabularies differ: their embeddings have %zu and %zu rows", first->path,
                 network->path, first->vocabulary, network->vocabulary);
    }
    return true;
}

static bool use_stored_text(Arena *arena, EvalJob *job, Error *error) {
    const EvalOptions *options = &job->options;
    const Network *network = job->models[0].network;
    if (job->logits.vocabulary != network->vocabulary)
        FAIL(error, "%s and %s: the vocabularies differ: they have %zu and %zu tokens", options->logits_path,
             network->path, job->logits.vocabulary, network->vocabulary);

    const Tokenizer *tokenizer = open_tokenizer(arena, network, error);
    TRY(tokenizer);
    if (options->run.text.most)
        job->chunks = chunks_slice(job->chunks, 0, options->run.text.most);
    chunks_mark_starts(tokenizer, job->chunks);
    if (options->run.text.paths.count)
        TRY(notes_add(&job->notes, NOTE_INFO, error, "the text is the one in %s", options->logits_path));
    return true;
}

bool eval_job_plan(Arena *arena, const EvalOptions *options, const Execution *execution, EvalJob *job, Error *error) {
    *job = (EvalJob){.options = *options,
                     .notes = {.arena = arena, .allowed = options->allowed_warnings},
                     .own_text.generator.purpose = PURPOSE_EVALUATION};
    TextRunOptions *run = &job->options.run;
    TRY(destination_check_usage(&run->destination, error));
    TRY(check_text_usage(run, !run->text.paths.count && !options->reads_logits, error));
    for (size_t i = 0; i < run->text.paths.count; i++)
        TRY_APPEND(arena, &run->destination.other_inputs, error, run->text.paths.items[i]);

    if (options->reads_logits) {
        TRY_APPEND(arena, &run->destination.other_inputs, error, options->logits_path);
        TRY(logits_file_open(arena, options->logits_path, &job->logits, &job->chunks, error));
        if (run->text.length && run->text.length != job->chunks.length)
            TRY(notes_add(&job->notes, WARNING_NO_EFFECT, error, "the chunks are those of %s, with %zu tokens",
                          options->logits_path, job->chunks.length));
        run->text.length = job->chunks.length;
    }

    TRY(open_models(arena, job, execution, error));
    if (options->reads_logits)
        TRY(use_stored_text(arena, job, error));
    else
        TRY(plan_text(arena, first_network(job), run, USUAL_OWN_TOKENS, execution->isa, &job->own_text, &job->chunks,
                      &job->notes, error));
    job->has_text = !own_text_is_wanted(&job->own_text);
    if (!job->has_text && !job->reference && options->models.count > 1)
        TRY(notes_add(&job->notes, NOTE_WARNING, error,
                      "%s writes the text, so its perplexity is flattered; to compare models, give --reference or -f",
                      first_network(job)->path));

    TRY(eval_job_check_outputs(arena, job, error));
    if (run->strict)
        TRY(notes_refuse_warnings(&job->notes, error));
    return true;
}

// Judged by the layers' matrices, since the head is never multiplied in bytes.
static bool has_coarse_weights(const Network *network) {
    uint64_t bytes = 0, weights = 0;
    for (size_t i = 0; i < network->model.tensors.count; i++) {
        if (!network->tensor_uses[i].multiplied || i == network->output)
            continue;
        bytes += tensor_bytes(network_tensor(network, i)->data);
        weights += tensor_weights(network_tensor(network, i)->data);
    }
    return CHAR_BIT * bytes < COARSE_BITS_PER_WEIGHT * weights;
}

// Bytes hardly move a perplexity, but their rounding would add to a KL divergence.
static bool may_use_bytes(const EvalJob *job, const Network *network) {
    const bool only_perplexity = !job->reference && !job->options.logits_path;
    return only_perplexity && !job->options.run.in_f32 && has_coarse_weights(network);
}

static bool run_batch(const EvalJob *job, Batch *batch, Network *network, Chunks chunks, Error *error) {
    batch_switch_network(batch, network);
    batch->pass.in_bytes = may_use_bytes(job, network);
    batch->pass.first_wanted = first_scored(chunks.length);
    TRY(batch_run(batch, chunks, NULL, error));
    return model_check_unchanged(&network->model, 0, network->model.tensors.count, error);
}

// The format has no place for a fingerprint. So an earlier file is never replaced, but compared row by row.
static bool start_logits(Arena *arena, EvalJob *job, Error *error) {
    SideFile *output = &job->logits_output;
    const size_t vocabulary = first_network(job)->vocabulary;
    output->is_own_result = NULL;
    if (!output->finds_own) {
        TRY(side_file_start(arena, output, error));
        return logits_file_start(output->file, vocabulary, job->chunks, &job->logits, error);
    }

    const InputFile *earlier = input_open(arena, output->path, error);
    TRY(earlier);
    logits_file_expect(earlier, vocabulary, job->chunks, &job->logits);
    return true;
}

static bool score_group(EvalJob *job, size_t first, Chunks chunks, Batches *batches, Error *error) {
    const size_t count = min_u64(batches->group_size, job->options.models.count - first);
    Scores *scores[LARGEST_GROUP];
    for (size_t i = 0; i < count; i++) {
        TRY(run_batch(job, &batches->models[i], job->models[first + i].network, chunks, error));
        scores[i] = &job->models[first + i].scores;
    }

    const ScoredGroup group = {.batches = batches->models,
                               .scores = scores,
                               .count = count,
                               .reference = job->reference ? &batches->reference : NULL,
                               .file = job->options.logits_path ? &job->logits : NULL};
    return score_batches(&group, error);
}

static bool score_chunks(EvalJob *job, Chunks chunks, Batches *batches, Error *error) {
    if (job->reference)
        TRY(run_batch(job, &batches->reference, job->reference, chunks, error));
    for (size_t first = 0; first < job->options.models.count; first += batches->group_size)
        TRY(score_group(job, first, chunks, batches, error));
    return true;
}

static size_t group_size(const EvalJob *job, uint64_t batch_bytes) {
    if (!job->reference)
        return 1;
    uint64_t largest_head = 0;
    for (size_t i = 0; i < job->options.models.count; i++)
        largest_head = max_u64(largest_head, head_bytes(job->models[i].network));
    const size_t affordable = 1 + GROUP_BYTES / (batch_bytes + largest_head);
    return min_u64(min_u64(affordable, LARGEST_GROUP), job->options.models.count);
}

bool eval_job_run(Arena *arena, EvalJob *job, const Execution *execution, Error *error) {
    TRY(eval_job_complete_text(arena, job, execution, error));
    const Chunks all = job->chunks;
    Network *widest = first_network(job);
    size_t steps = job->reference ? network_steps(job->reference) : 0;
    for (Evaluated *model = job->models; model < job->models + job->options.models.count; model++) {
        if (batch_floats_per_chunk(model->network) > batch_floats_per_chunk(widest))
            widest = model->network;
        steps += network_steps(model->network);
        TRY(model->scores.items = ARENA_NEW(arena, TokenScore, all.count * scored_per_chunk(all.length), error));
    }

    Progress progress = {
        .execution = execution, .total = chunks_tokens(all) * steps, .per_unit = network_steps(widest)};
    const size_t batch_size = min_u64(batch_chunks(widest, all.length), all.count);
    gk_graph *graph = start_run_graph(arena, &job->options.run, execution, error);
    Batches batches = {.group_size = group_size(job, batch_size * batch_floats_per_chunk(widest) * sizeof(float))};
    for (size_t i = 0; i < batches.group_size; i++)
        TRY(batch_start(arena, widest, graph, batch_size, &progress, &batches.models[i], error));
    if (job->reference)
        TRY(batch_start(arena, widest, graph, batch_size, &progress, &batches.reference, error));
    if (job->logits_output.path)
        TRY(start_logits(arena, job, error));

    for (size_t first = 0; first < all.count;) {
        const bool is_trial = job->logits.earlier && !first; // one chunk tells nearly every other model's logits
        const Chunks chunks = chunks_slice(all, first, is_trial ? 1 : batch_size);
        TRY(score_chunks(job, chunks, &batches, error));
        first += chunks.count;
    }

    if (job->logits_output.path && !job->logits.earlier)
        TRY(side_file_finish(arena, &job->logits_output, error));
    return true;
}

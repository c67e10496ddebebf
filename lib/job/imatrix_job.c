// Gathers an importance matrix batch by batch, replacing the output after each.
#include "job/imatrix_job.h"

#include "base/numbers.h"
#include "calibrate/imatrix_file.h"
#include "calibrate/imatrix_gather.h"

enum { FIRST_BATCH_TOKENS = 2048, OWN_TOKENS_PER_WIDTH = 8 };

static bool has_own_fingerprint(Arena *arena, const SideFile *side) {
    Imatrix imatrix;
    Error ignored;
    return imatrix_open(arena, side->path, &imatrix, &ignored) &&
           fingerprint_matches(side->context, imatrix.fingerprint);
}

// Combining gives the same bytes every time. Running a model does not, so that result carries a fingerprint.
static SideFile output_at(const ImatrixJob *job, const char *path) {
    if (!job->network)
        return (SideFile){.path = path, .is_own_result = side_file_has_bytes, .context = &job->combined};
    if (job->options.as_dat)
        return (SideFile){.path = path, .is_own_result = side_file_has_trailer, .trailer = &job->fingerprint};
    return (SideFile){.path = path, .is_own_result = has_own_fingerprint, .context = &job->fingerprint};
}

static bool check_copy(Arena *arena, const ImatrixJob *job, size_t chunk, SideFile *copy, Error *error) {
    *copy = output_at(job, arena_format(arena, error, "%s.at_%zu", job->options.output, chunk));
    TRY(copy->path);
    return side_file_check(arena, copy, 0, &job->options.run.destination, error);
}

static bool check_outputs(Arena *arena, ImatrixJob *job, Error *error) {
    const ImatrixOptions *options = &job->options;
    job->output = output_at(job, options->output);
    TRY(side_file_check(arena, &job->output, 0, &options->run.destination, error));

    SideFile copy;
    for (size_t chunk = options->between_copies; chunk && chunk <= job->chunks.count; chunk += options->between_copies)
        TRY(check_copy(arena, job, chunk, &copy, error));
    return true;
}

static bool make_bytes(Arena *arena, const ImatrixJob *job, Bytes *file, Error *error) {
    const FingerprintText fingerprint = fingerprint_text(&job->fingerprint);
    if (job->options.as_dat)
        file->bytes = imatrix_to_dat(arena, &job->totals, &file->size, error);
    else
        file->bytes = imatrix_to_gguf(arena, &job->totals, job->network ? fingerprint.text : NULL, &file->size, error);
    return file->bytes != NULL;
}

static void fingerprint_settings(ImatrixJob *job) {
    Fingerprint *fingerprint = &job->fingerprint;
    const ActivationTotals *earlier = &job->totals;
    fingerprint_add_model(fingerprint, &job->network->model);
    fingerprint_add_chunks(fingerprint, job->chunks);
    for (size_t i = 0; i < earlier->datasets.count; i++)
        fingerprint_add_text(fingerprint, earlier->datasets.items[i]);
    for (size_t i = 0; i < earlier->entries.count; i++) {
        const Activations *entry = &earlier->entries.items[i];
        fingerprint_add(fingerprint, entry->sums, entry->columns * entry->experts * sizeof *entry->sums);
    }
}

static bool check_earlier_entries(const ImatrixJob *job, Error *error) {
    for (size_t i = 0; i < job->totals.entries.count; i++) {
        const Activations *entry = &job->totals.entries.items[i];
        const ModelTensor *tensor = name_index_find(&job->network->names, entry->name);
        if (!tensor ||
            tensor_weights(tensor->data) / shape_size(&tensor->data->shape, 1) != entry->columns * entry->experts)
            FAIL(error, "the earlier entry for %s does not fit %s; it is for another model", entry->name,
                 job->network->path);
    }
    return true;
}

bool imatrix_job_plan(Arena *arena, const ImatrixOptions *options, const Execution *execution, ImatrixJob *job,
                      Error *error) {
    *job = (ImatrixJob){.options = *options,
                        .notes = {.arena = arena, .allowed = options->allowed_warnings},
                        .own_text.generator.purpose = PURPOSE_CALIBRATION};
    TextRunOptions *run = &job->options.run;
    TRY(destination_check_usage(&run->destination, error));
    TRY(check_text_usage(run, options->model && !run->text.paths.count, error));
    if (run->own_text.save_path && paths_are_one_name(run->own_text.save_path, options->output))
        FAIL_USAGE(error, "--save-text names the same file as the imatrix");

    if (options->model) {
        TRY(job->network = open_network(arena, options->model, run, execution, &job->notes, error));
        for (size_t i = 0; i < run->text.paths.count; i++)
            TRY_APPEND(arena, &run->destination.other_inputs, error, run->text.paths.items[i]);
        TRY(plan_text(arena, job->network, run, OWN_TOKENS_PER_WIDTH * job->network->width, execution->isa,
                      &job->own_text, &job->chunks, &job->notes, error));
        job->totals.chunk_size = job->chunks.length;
    }
    for (size_t i = 0; i < options->earlier_files.count; i++) {
        TRY(totals_add_file(arena, &job->totals, options->earlier_files.items[i], execution, error));
        TRY_APPEND(arena, &run->destination.other_inputs, error, options->earlier_files.items[i]);
    }

    if (options->model) {
        TRY(check_earlier_entries(job, error));
        for (size_t i = 0; i < run->text.paths.count; i++)
            TRY_APPEND(arena, &job->totals.datasets, error, path_base_name(run->text.paths.items[i]));
        if (own_text_is_wanted(&job->own_text))
            TRY_APPEND(arena, &job->totals.datasets, error, OWN_TEXT_NAME);
        fingerprint_settings(job);
    } else if (options->output) {
        TRY(make_bytes(arena, job, &job->combined, error));
    }

    if (options->output)
        TRY(check_outputs(arena, job, error));
    if (run->strict)
        TRY(notes_refuse_warnings(&job->notes, error));
    return true;
}

bool imatrix_job_identify(Arena *arena, ImatrixJob *job, const Execution *execution, Error *error) {
    if (!job->network || !job->options.output)
        return true;
    const Model *model = &job->network->model;
    Progress progress = {.execution = execution, .total = model_tensor_bytes(model)};
    TRY(fingerprint_add_weights(arena, &job->fingerprint, model, &progress, error));
    return check_outputs(arena, job, error);
}

// If this run is cut short, an earlier one of the same job must not have lost chunks to it.
static bool output_is_ahead(Arena *arena, const ImatrixJob *job) {
    Imatrix saved;
    Error ignored;
    return job->network && job->output.is_own_result(arena, &job->output) &&
           imatrix_open(arena, job->output.path, &saved, &ignored) && saved.chunk_count > job->totals.chunk_count;
}

static bool write_snapshot(Arena *arena, ImatrixJob *job, size_t chunks_done, Error *error) {
    Bytes file;
    TRY(make_bytes(arena, job, &file, error));
    if (!output_is_ahead(arena, job)) {
        TRY(side_file_write(&job->output, file.bytes, file.size, error));
        job->chunks_saved = chunks_done;
    }

    if (!chunks_done || !job->options.between_copies || chunks_done % job->options.between_copies)
        return true;
    SideFile copy;
    TRY(check_copy(arena, job, chunks_done, &copy, error));
    return side_file_write(&copy, file.bytes, file.size, error);
}

static bool save(ImatrixJob *job, size_t chunks_done, Error *error) {
    if (!job->options.output)
        return true;
    Arena arena = {0};
    const bool ok = write_snapshot(&arena, job, chunks_done, error);
    arena_free(&arena);
    return ok;
}

// Batches start small and double, so that a run that is cut short has saved at least half of its work.
static size_t next_batch(const ImatrixJob *job, size_t done, size_t largest) {
    const ImatrixOptions *options = &job->options;
    size_t count = min_u64(max_u64(done, divide_up(FIRST_BATCH_TOKENS, job->chunks.length)), largest);
    if (options->most_between_snapshots)
        count = min_u64(count, options->most_between_snapshots);
    if (options->between_copies)
        count = min_u64(count, options->between_copies - done % options->between_copies);
    return count;
}

static bool gather(Arena *arena, ImatrixJob *job, const Execution *execution, Error *error) {
    const Chunks all = job->chunks;
    const size_t steps = network_steps(job->network);
    const size_t largest = min_u64(batch_chunks(job->network, all.length), all.count);
    Progress progress = {.execution = execution, .total = chunks_tokens(all) * steps, .per_unit = steps};
    Batch batch;
    TRY(batch_start(arena, job->network, start_run_graph(arena, &job->options.run, execution, error), largest,
                    &progress, &batch, error));
    TRY(job->scores.items = ARENA_NEW(arena, TokenScore, all.count * scored_per_chunk(all.length), error));

    for (size_t done = 0; done < all.count;) {
        const Chunks chunks = chunks_slice(all, done, next_batch(job, done, largest));
        done += chunks.count;
        TRY(imatrix_gather(arena, &job->totals, &batch, chunks, error));
        TRY(model_check_unchanged(&job->network->model, 0, job->network->model.tensors.count, error));
        TRY(save(job, done, error));
        if (!job->options.skip_perplexity)
            TRY(score_batch(&batch, NULL, NULL, &job->scores, error));
    }
    return true;
}

static bool note_unused_experts(ImatrixJob *job, Error *error) {
    Tally unused = {0};
    for (size_t i = 0; i < job->totals.entries.count; i++)
        if (coverage_of(&job->totals.entries.items[i]).fewest_tokens == 0)
            tally_add(&unused, job->totals.entries.items[i].name);
    return notes_add_tally(&job->notes, WARNING_UNUSED_EXPERTS, unused,
                           "the text never reached some experts; more varied text would help", error);
}

bool imatrix_job_run(Arena *arena, ImatrixJob *job, const Execution *execution, Error *error) {
    TRY(own_text_make(arena, &job->own_text, execution, error));
    if (!job->network) {
        TRY(save(job, 0, error));
    } else if (!gather(arena, job, execution, error)) {
        if (job->chunks_saved)
            error_append(error, "; %s holds the first %zu chunks", job->output.path, job->chunks_saved);
        return false;
    }

    TRY(note_unused_experts(job, error));
    if (job->options.run.strict)
        TRY(notes_refuse_warnings(&job->notes, error));
    return true;
}

// Composes the steps of a job.
#include "job/job.h"

#include "base/numbers.h"
#include "job/analysis_run.h"
#include "job/analysis_text.h"
#include "job/output_checks.h"
#include "job/outputs.h"
#include "job/recipe_file.h"
#include "job/source.h"
#include "job/usage.h"
#include "job/work_folder.h"
#include "stream/ops.h"

static size_t missing_results(const Job *job) {
    size_t count = 0;
    for (size_t i = 0; i < job->output_count; i++)
        count += job->outputs[i].is_calibrated && !job->outputs[i].calibrated.file;
    return count;
}

static bool check_scratch_space(Arena *arena, const Job *job, Error *error) {
    const Analysis *analysis = &job->analysis;
    const char *folder = analysis->folder;
    if (path_status(folder).kind == PATH_MISSING)
        TRY(folder = path_folder(arena, folder, error));
    uint64_t free_bytes = 0;
    TRY(folder_check_writable(folder, &free_bytes, error));

    uint64_t bytes = job->needs.scratch;
    if (!analysis->options.folder) // the outputs share the default folder's disk
        for (size_t i = 0; i < job->output_count; i++)
            bytes += job->plans[i].size;
    if (!analysis->has_saved_work && bytes > free_bytes)
        FAIL(error,
             "%s: calibrating needs %s there, and only %s is free; use less text, or --analysis FOLDER on another disk",
             folder, text_from_size(bytes).text, text_from_size(free_bytes).text);
    return true;
}

static bool note_needs(Job *job, Error *error) {
    return notes_add(
        &job->notes, NOTE_INFO, error, "calibrating on %zu tokens will take about %s, %s of memory and %s in %s",
        chunks_tokens(job->analysis.chunks), text_from_duration(job->needs.seconds).text,
        text_from_size(job->needs.memory).text, text_from_size(job->needs.scratch).text, job->analysis.folder);
}

static bool check_analysis(Arena *arena, Job *job, const Execution *execution, Error *error) {
    if (job->options->destination.part_count)
        FAIL(error,
             "%s has no finished analysis for this job, and each machine would get another; run the job once with "
             "--analyse-only instead of --part",
             job->analysis.folder);

    const Calibrated *largest = &job->outputs[0].calibrated;
    for (size_t i = 1; i < job->output_count; i++)
        if (job->outputs[i].calibrated.size > largest->size)
            largest = &job->outputs[i].calibrated;
    TRY(analysis_needs(&job->analysis, largest, missing_results(job), execution, &job->needs));

    if (!job->options->dry_run)
        TRY(check_scratch_space(arena, job, error));
    return note_needs(job, error);
}

static bool calibrates(const Job *job) {
    for (size_t i = 0; i < job->output_count; i++)
        if (job->outputs[i].is_calibrated)
            return true;
    return false;
}

// Saved work can change the plan and what is left to do, so with any, these checks wait until it is recognised.
static bool check_work(Arena *arena, Job *job, const Execution *execution, Error *error) {
    if (missing_results(job))
        TRY(check_analysis(arena, job, execution, error));
    if (job->options->recipe_path)
        TRY(job_check_recipe_file(arena, job, error));
    return true;
}

static bool check_warnings(const Job *job, Error *error) {
    if (job->options->strict)
        TRY(notes_refuse_warnings(&job->notes, error));
    return true;
}

// So that one read of each tile serves every output. A merged tensor's earlier values are read for its survival.
static bool share_tensors(Arena *arena, Model *model, Error *error) {
    for (size_t i = 0; i < model->tensors.count; i++) {
        ModelTensor *tensor = &model->tensors.items[i];
        TRY(tensor->data = tensor_shared(arena, tensor->data, error));
        if (tensor->unmerged)
            TRY(tensor->unmerged = tensor_shared(arena, tensor->unmerged, error));
    }
    return true;
}

static void list_outputs(const JobOptions *options, JobOutput *outputs) {
    for (size_t i = 0; i < options->presets.count; i++) {
        const Preset *preset = options->presets.items[i];
        if (preset->mix != MIX_AUTO)
            *outputs++ = (JobOutput){.preset = preset};
        for (size_t target = 0; preset->mix == MIX_AUTO && target < options->targets.count; target++)
            *outputs++ = (JobOutput){.preset = preset, .target = options->targets.items[target]};
    }
}

bool job_plan(Arena *arena, const JobOptions *options, const Execution *execution, Job *job, Error *error) {
    *job = (Job){.options = options,
                 .recipe_options = options->recipe,
                 .output_count = job_output_count(options),
                 .notes = {.arena = arena, .allowed = options->allowed_warnings}};
    job->recipe_options.execution = execution_unwatched(execution);
    if (options->remark)
        TRY(notes_add(&job->notes, NOTE_INFO, error, "%s", options->remark));
    TRY(job_check_usage(options, &job->notes, error));
    TRY(job->outputs = ARENA_NEW(arena, JobOutput, job->output_count, error));
    TRY(job->plans = ARENA_NEW(arena, Plan, job->output_count, error));
    list_outputs(options, job->outputs);

    TRY(job_open_source(arena, job, execution, error));
    if (options->presets.count)
        TRY(importance_find(arena, &job->source, &options->importance, execution, &job->importance, &job->notes,
                            error));
    job->analysis = (Analysis){.arena = arena,
                               .options = options->analysis,
                               .effort = options->recipe.effort,
                               .notes = &job->notes,
                               .error = error};
    if (analysis_is_wanted(&options->analysis)) {
        TRY(job_side_destination(arena, job, &job->analysis.destination, error));
        TRY(analysis_open(&job->analysis, &job->source, options->input, execution->isa));
    }
    if (job->output_count > 1)
        TRY(share_tensors(arena, &job->source, error));

    TRY(job_plan_outputs(arena, job, &job->recipe_options.execution, error));
    TRY(job_check_side_path(job, "--save-text", options->analysis.own_text.save_path, error));
    for (size_t i = 0; i < job->output_count && !job->analysis.folder; i++)
        if (job->outputs[i].is_calibrated)
            TRY(analysis_choose_folder(&job->analysis, job->outputs[i].path));
    if (job->analysis.original && !calibrates(job))
        TRY(notes_add(&job->notes, WARNING_NO_EFFECT, error, "%s has no effect: no matrix needs rounding",
                      analysis_option(&options->analysis)));

    if (job->analysis.has_saved_work)
        TRY(notes_add(&job->notes, NOTE_INFO, error, "reading all weights, to see whether the work in %s is this job's",
                      job->analysis.folder));
    else
        TRY(check_work(arena, job, execution, error));
    return check_warnings(job, error);
}

bool job_identify(Arena *arena, Job *job, const Execution *execution, Error *error) {
    Analysis *analysis = &job->analysis;
    if (!calibrates(job) || (job->options->dry_run && !analysis->has_saved_work))
        return true;
    TRY(analysis_identify(analysis, execution));
    if (analysis->sensitivity.file)
        job->divergences = NULL; // they were estimates

    const Execution unwatched = execution_unwatched(execution);
    TRY(job_plan_outputs(arena, job, &unwatched, error));
    if (analysis->has_saved_work)
        TRY(check_work(arena, job, execution, error));
    return check_warnings(job, error);
}

static bool is_listed(Calibrated *const *results, size_t count, const char *path) {
    for (size_t i = 0; i < count; i++)
        if (text_equals(results[i]->path, path))
            return true;
    return false;
}

// Two presets can give the same types, and then have one result.
static bool calibrate_outputs(Arena *arena, const Job *job, Progress *progress, Error *error) {
    Calibrated **results = ARENA_NEW(arena, Calibrated *, job->output_count, error);
    TRY(results);
    size_t count = 0;
    for (JobOutput *output = job->outputs; output < job->outputs + job->output_count; output++)
        if (output->is_calibrated && !output->calibrated.file && !is_listed(results, count, output->calibrated.path))
            results[count++] = &output->calibrated;

    const size_t together = analysis_shares_passes(&job->analysis) ? count : 1;
    for (size_t first = 0; first < count; first += together)
        TRY(analysis_calibrate(&job->analysis, results + first, together, progress));
    return true;
}

static bool analyse(Arena *arena, Job *job, const Execution *execution, Error *error) {
    Analysis *analysis = &job->analysis;
    const Execution unwatched = execution_unwatched(execution);
    Progress progress = {.execution = execution,
                         .total = analysis_work(analysis, missing_results(job)),
                         .per_unit = network_steps(analysis->original)};
    TRY(analysis_complete_text(analysis, &progress));
    if (!missing_results(job))
        return true;

    if (!analysis->sensitivity.file) {
        job->divergences = NULL; // they were estimates
        TRY(analysis_measure(analysis, &progress));
        TRY(job_plan_outputs(arena, job, &unwatched, error));
    }

    TRY(calibrate_outputs(arena, job, &progress, error));
    TRY(job_plan_outputs(arena, job, &unwatched, error));
    if (missing_results(job))
        FAIL(error, "%s: the result of calibration has vanished", analysis->folder);
    return true;
}

// The folder may also hold what another job with this output left unfinished. That stays.
static void remove_work(const Job *job) {
    const Analysis *analysis = &job->analysis;
    if (!analysis->folder || analysis->options.folder)
        return;
    for (size_t i = 0; i < job->output_count; i++)
        if (job->outputs[i].is_calibrated)
            analysis_remove_work(analysis, job->outputs[i].calibrated.path);
}

bool job_analyse(Arena *arena, Job *job, const Execution *execution, Error *error) {
    const bool saves_text = calibrates(job) && job->analysis.own_text.saved.path;
    if (job->options->dry_run || (!missing_results(job) && !saves_text))
        return true;
    if (!analyse(arena, job, execution, error)) {
        analysis_abandon(&job->analysis);
        return false;
    }
    return true;
}

static bool note_unchanged_files(Job *job, Error *error) {
    Tally unchanged = {0};
    for (const Plan *plan = job->plans; plan < job->plans + job->output_count; plan++)
        for (size_t i = 0; i < plan->shards.count; i++)
            if (plan->shards.items[i].action == SHARD_COMPARE)
                tally_add(&unchanged, plan->shards.items[i].path);
    return notes_add_tally(&job->notes, NOTE_INFO, unchanged, "already this job's result, and left as it is", error);
}

bool job_write(Arena *arena, Job *job, const Execution *execution, Error *error) {
    const JobOptions *options = job->options;
    const bool writes = !options->dry_run && !options->analysis.only;
    if (writes && !plans_write(arena, job->plans, job->output_count, &job->destination, execution, error)) {
        analysis_abandon(&job->analysis);
        return false;
    }
    if (options->recipe_path)
        TRY(job_save_recipe(arena, job, error));
    if (!writes)
        return true;
    remove_work(job);
    return note_unchanged_files(job, error);
}

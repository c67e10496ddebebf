// Turns a job's source into the model and the plan of each output.
#include "job/outputs.h"

#include "job/calibrated_output.h"
#include "job/output_checks.h"
#include "recipe/grid_notes.h"
#include "recipe/type_label.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#define LARGEST_TARGET_BYTES 1e18 // so that any number of bits converts to an integer

// The other two placeholders are convert_hf_to_gguf.py's.
static const char *fill_in_type(Arena *arena, const char *path, const char *type, Error *error) {
    char *lower = arena_copy(arena, type, strlen(type), error);
    TRY(lower);
    for (char *letter = lower; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);

    TRY(path = text_replace(arena, path, TYPE_PLACEHOLDER, type, error));
    TRY(path = text_replace(arena, path, "{FTYPE}", type, error));
    return text_replace(arena, path, "{ftype}", lower, error);
}

// The user's values win over those that quantizing records, and new keys come last.
static bool restore_edits(Arena *arena, const Job *job, Metadata *metadata, Error *error) {
    for (size_t i = 0; i < job->changed_keys.count; i++)
        TRY(metadata_set(arena, metadata, job->changed_keys.items[i].key, job->changed_keys.items[i].value, error));
    for (size_t i = 0; i < job->added_keys.count; i++) {
        metadata_remove(metadata, job->added_keys.items[i].key);
        TRY_APPEND(arena, metadata, error, job->added_keys.items[i]);
    }
    return true;
}

static void name_type(const JobOptions *options, JobOutput *output) {
    const Model *model = &output->model;
    const bool by_kept_type = output->preset->mix == MIX_COPY && options->name_copies_by_type;
    output->type_name = by_kept_type ? model_file_type(model, output->preset->name) : output->preset->name;
    const bool is_mixed = output->preset->mix == MIX_AUTO || (by_kept_type && model_is_mixed(model));
    output->type_label = is_mixed ? MIXED_LABEL : output->type_name;
}

// A size target's file is named by the target, since its own size is not known before calibration.
static const char *type_in_path(Arena *arena, const JobOutput *output, Error *error) {
    if (output->preset->mix != MIX_AUTO)
        return output->type_label;
    if (!output->target.bytes)
        return arena_format(arena, error, "%s-%gbpw", output->type_label, output->target.bits);
    const char *name =
        arena_format(arena, error, "%s-%s", output->type_label, text_from_size(output->target.bytes).text);
    TRY(name);
    return text_replace(arena, name, " ", "", error);
}

static bool apply_preset(Arena *arena, Job *job, Budget *budget, JobOutput *output, Error *error) {
    Model *model = &output->model;
    TRY(output->decisions = ARENA_NEW(arena, Decision, model->tensors.count, error));
    TRY(recipe_apply(arena, model, output->preset, &job->recipe_options, budget, &job->importance, output->decisions,
                     &job->notes, error));
    if (job->analysis.original)
        TRY(job_use_calibration(arena, job, output, error));
    TRY(restore_edits(arena, job, &model->metadata, error));

    name_type(job->options, output);
    const char *type = type_in_path(arena, output, error);
    TRY(type);
    TRY(output->path = fill_in_type(arena, output->path, type, error));
    return true;
}

static bool plan_output(Arena *arena, Job *job, Budget *budget, size_t index, Error *error) {
    const JobOptions *options = job->options;
    JobOutput *output = &job->outputs[index];
    Model *model = &output->model;
    TRY(model_copy(arena, &job->source, model, error));
    output->path = options->output ? options->output : model->files.items[0]->path;
    if (output->preset)
        TRY(apply_preset(arena, job, budget, output, error));

    TRY(plan_make(arena, model, output->path, options->splitting, &job->plans[index], &job->notes, error));
    job->plans[index].fingerprint = output->is_calibrated ? &output->fingerprint : NULL;
    return true;
}

static uint64_t padded_bytes(const Plan *plan) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->shards.count; i++)
        bytes += plan->shards.items[i].size - plan->shards.items[i].header.data_start;
    return bytes;
}

// The least that is stated is a target that this job accepts.
static bool refuse_target(const Job *job, SizeTarget target, const Plan *smallest, Error *error) {
    if (target.bytes)
        FAIL(error, "the size target is too small: this model needs at least %" PRIu64 " bytes", smallest->size);
    const double bits = 8 * (double)padded_bytes(smallest) / (double)max_u64(model_weights(&job->source), 1);
    FAIL(error, "the size target is too small: this model needs at least %.3f bits per weight",
         (floor(1000 * bits) + 1) / 1000);
}

// The headers' size is only known from a plan, so the choice is made again until they fit too.
static bool plan_to_size(Arena *arena, Job *job, size_t index, Error *error) {
    JobOutput *output = &job->outputs[index];
    const Plan *plan = &job->plans[index];
    const double by_bits = fmin(output->target.bits * (double)model_weights(&job->source) / 8, LARGEST_TARGET_BYTES);
    const uint64_t target = output->target.bytes ? output->target.bytes : (uint64_t)by_bits;

    Budget budget = {.divergences = job->divergences, .bytes = target};
    for (uint64_t overhead = 0;;) {
        TRY(plan_output(arena, job, &budget, index, error));
        const bool fits = output->target.bytes ? plan->size <= target : !budget.exceeded;
        if (fits)
            break;
        if (budget.exceeded)
            return refuse_target(job, output->target, plan, error);
        overhead = max_u64(plan->size - padded_bytes(plan), overhead + 1);
        budget.bytes = target - min_u64(overhead, target);
    }
    output->predicted_divergence = job->analysis.sensitivity.file ? budget.divergence : 0;
    return true;
}

static bool plan_with_preset(Arena *arena, Job *job, size_t index, const Execution *execution, Error *error) {
    const Preset *preset = job->outputs[index].preset;
    RecipeOptions *recipe = &job->recipe_options;
    if (!recipe->grids && recipe_may_quantize(preset, recipe))
        TRY(recipe->grids = grids_find(arena, &job->source, execution, error));

    const bool to_size = preset->mix == MIX_AUTO;
    if (to_size && !job->divergences)
        TRY(job->divergences =
                divergences_predict(arena, &job->source, &job->importance, recipe->grids, execution, error));
    if (to_size)
        TRY(plan_to_size(arena, job, index, error));
    else
        TRY(plan_output(arena, job, NULL, index, error));

    const JobOutput *output = &job->outputs[index];
    if (recipe->grids)
        TRY(grid_notes_add(&output->model, output->decisions, recipe->grids, path_base_name(output->path), &job->notes,
                           error));
    return true;
}

static bool check_names_differ(const Job *job, Error *error) {
    for (size_t i = 0; i < job->output_count; i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (text_equals(job->outputs[i].path, job->outputs[earlier].path))
                FAIL_USAGE(error, "two outputs would be called %s; give sizes that are further apart",
                           job->outputs[i].path);
    return true;
}

bool job_plan_outputs(Arena *arena, Job *job, const Execution *execution, Error *error) {
    const JobOptions *options = job->options;
    if (job->analysis.original)
        TRY(analysis_share_importance(&job->analysis, &job->importance));

    for (size_t i = 0; i < job->output_count; i++) {
        if (options->presets.count)
            TRY(plan_with_preset(arena, job, i, execution, error));
        else
            TRY(plan_output(arena, job, NULL, i, error));
    }

    TRY(check_names_differ(job, error));
    if (options->analysis.only)
        return true;
    return job_check_outputs(arena, job, execution, error);
}

// Composes the steps of a job.
#include "job/job.h"

#include "base/numbers.h"
#include "lora/export.h"
#include "model/layers.h"
#include "tensor/ops.h"

#include <ctype.h>
#include <stdlib.h>

static bool open_input(Arena *arena, Job *job, Isa isa, Error *error) {
    const JobOptions *options = job->options;
    Model *source = &job->source;
    const Preset *exported = options->adapter_export.preset;
    if (exported)
        return adapter_export(arena, options->input, options->adapter_export.base, exported->base, isa, source,
                              &job->notes, error) &&
               metadata_set_number(arena, &source->metadata, KEY_FILE_TYPE, VALUE_U32, exported->mix, error);
    if (options->output)
        return model_open_any(arena, options->input, &options->import, source, &job->notes, error);
    return model_open(arena, options->input, source, error) &&
           model_open_file(arena, source->files.items[0], source, error);
}

static bool open_source(Arena *arena, Job *job, Isa isa, Error *error) {
    const JobOptions *options = job->options;
    Model *source = &job->source;
    TRY(open_input(arena, job, isa, error));
    if (source->imported && options->splitting.like_input)
        FAIL_USAGE(error, "--keep-split needs GGUF shards as its input; use --split-max-size");
    TRY(model_merge_adapters(arena, source, options->adapters.items, options->adapters.count, isa, &job->notes, error));
    if (options->pruned_layers.count)
        TRY(model_prune_layers(arena, source, options->pruned_layers.items, options->pruned_layers.count, error));
    if (options->presets.count && !options->splitting.like_input && source->tensors.count)
        qsort(source->tensors.items, source->tensors.count, sizeof(ModelTensor), compare_by_layer);
    return true;
}

// The other two placeholders are convert_hf_to_gguf.py's.
static const char *fill_in_type(Arena *arena, const char *path, const char *type, Error *error) {
    char *lower = arena_copy(arena, type, strlen(type), error);
    TRY(lower);
    for (char *letter = lower; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    TRY((path = text_replace(arena, path, TYPE_PLACEHOLDER, type, error)) &&
        (path = text_replace(arena, path, "{FTYPE}", type, error)));
    return text_replace(arena, path, "{ftype}", lower, error);
}

static bool plan_output(Arena *arena, Job *job, const Importance *importance, size_t index, Error *error) {
    const JobOptions *options = job->options;
    JobOutput *output = &job->outputs[index];
    Model *model = &output->model;
    TRY(model_copy(arena, &job->source, model, error));
    output->preset = options->presets.count ? options->presets.items[index] : NULL;
    if (output->preset) {
        TRY(output->decisions = ARENA_NEW(arena, Decision, model->tensors.count, error));
        TRY(recipe_apply(arena, model, output->preset, &options->recipe, importance, output->decisions, &job->notes,
                         error));
    }
    for (size_t i = 0; i < options->edits.count; i++)
        TRY(metadata_edit(arena, &model->metadata, options->edits.items[i], &job->notes, error));
    const char *path = options->output ? options->output : model->files.items[0]->path;
    if (output->preset) {
        const Preset *kept = preset_of_file_type(metadata_number(&model->metadata, KEY_FILE_TYPE, UINT64_MAX));
        output->type_name =
            (output->preset->mix == MIX_COPY && options->name_copies_by_type && kept ? kept : output->preset)->name;
        path = fill_in_type(arena, path, output->type_name, error);
    }
    return path && plan_make(arena, model, path, options->splitting, &job->plans[index], &job->notes, error);
}

static bool check_destination(Arena *arena, Job *job, Error *error) {
    const JobOptions *options = job->options;
    const Splitting *splitting = &options->splitting;
    const bool may_split = job->plans[0].is_set || splitting->max_bytes || splitting->max_tensors;
    if (options->destination.part_count && !may_split)
        FAIL_USAGE(error, "--part shares out shards, so it needs --split-max-size or --split-max-tensors");
    if (options->destination.resume && !may_split)
        TRY(notes_add(&job->notes, NOTE_WARNING, error, "--resume has no effect: only shards can be resumed"));
    job->destination = options->destination;
    job->destination.replaces_input = !options->output;
    if (plans_check_destination(arena, job->plans, job->output_count, &job->destination, &job->notes, error))
        return true;
    return options->dry_run && notes_add(&job->notes, NOTE_WARNING, error, "a real run would stop: %s", error->message);
}

bool job_plan(Arena *arena, const JobOptions *options, Isa isa, Job *job, Error *error) {
    *job = (Job){.options = options, .output_count = max_u64(options->presets.count, 1), .notes.arena = arena};
    if (job->output_count > 1 && !strstr(options->output, TYPE_PLACEHOLDER) && !strcasestr(options->output, "{ftype}"))
        FAIL_USAGE(error, "several types need " TYPE_PLACEHOLDER " in OUT, as in model-" TYPE_PLACEHOLDER ".gguf");
    if (job->output_count > MAX_OUTPUTS)
        FAIL_USAGE(error, "at most %d types can be written at once", MAX_OUTPUTS);
    TRY(job->outputs = ARENA_NEW(arena, JobOutput, job->output_count, error));
    TRY(job->plans = ARENA_NEW(arena, Plan, job->output_count, error));
    TRY(open_source(arena, job, isa, error));
    Importance importance = {0};
    if (options->presets.count)
        TRY(importance_find(arena, &job->source, &options->importance, isa, &importance, &job->notes, error));
    for (size_t i = 0; job->output_count > 1 && i < job->source.tensors.count; i++)
        TRY(job->source.tensors.items[i].data = tensor_shared(arena, job->source.tensors.items[i].data, error));
    for (size_t i = 0; i < job->output_count; i++)
        TRY(plan_output(arena, job, &importance, i, error));
    TRY(check_destination(arena, job, error));
    return !options->strict || notes_refuse_warnings(&job->notes, error);
}

bool job_write(Arena *arena, Job *job, const Execution *execution, Error *error) {
    return plans_write(arena, job->plans, job->output_count, &job->destination, execution, error);
}

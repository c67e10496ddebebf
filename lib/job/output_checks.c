// Decides, before the work, whether a job's planned outputs may be written.
#include "job/output_checks.h"

#include "loadable/loadable.h"
#include "write/compare.h"

static bool check_part_and_resume(Job *job, Error *error) {
    const JobOptions *options = job->options;
    const Splitting *splitting = &options->splitting;
    const bool may_split = job->plans[0].is_set || splitting->max_bytes || splitting->max_tensors;
    if (options->destination.part_count && !may_split)
        FAIL_USAGE(error, "--part shares out shards, so it needs --split-max-size or --split-max-tensors");
    if (options->destination.resume && !may_split && !job->analysis.original)
        return notes_add(&job->notes, WARNING_NO_EFFECT, error,
                         "--resume has no effect: only shards and calibration can be resumed");
    return true;
}

// A GGUF that is already unloadable can be split, copied and repaired step by step.
static bool check_loadable(Arena *arena, Job *job, const JobOutput *output, Error *error) {
    Model model = output->model;
    if (!job->options->output) // the plan holds only the first shard
        model.tensors = job->input.tensors;
    Error fault, input_fault;
    if (model_check_loadable(arena, &model, &fault))
        return true;

    const bool was_broken = !job->input.from_folder && !model_check_loadable(arena, &job->input, &input_fault);
    if (!was_broken && !job->options->destination.force)
        FAIL(error, "%s: llama.cpp would not load it: %s; --force writes it all the same", output->path, fault.message);
    return notes_add(&job->notes, WARNING_UNLOADABLE, error, "llama.cpp will not load the output%s: %s",
                     was_broken ? ", nor does it load the input" : "", fault.message);
}

// Computing a sample adds to the errors that are measured while writing.
static void reset_measurements(JobOutput *output) {
    for (size_t i = 0; output->decisions && i < output->model.tensors.count; i++) {
        output->decisions[i].error = (Difference){0};
        output->decisions[i].survival = (Survival){0};
    }
}

static bool check_each(Arena *arena, Job *job, const Execution *execution, Error *error) {
    for (size_t i = 0; i < job->output_count; i++)
        TRY(check_loadable(arena, job, &job->outputs[i], error));
    TRY(plans_check_destination(arena, job->plans, job->output_count, &job->destination, &job->notes, error));
    for (size_t i = 0; i < job->output_count; i++) {
        TRY(plan_compare_sample(&job->plans[i], execution, error));
        reset_measurements(&job->outputs[i]);
    }
    return true;
}

bool job_check_outputs(Arena *arena, Job *job, const Execution *execution, Error *error) {
    const JobOptions *options = job->options;
    TRY(check_part_and_resume(job, error));
    job->destination = options->destination;
    job->destination.replaces_input = !options->output;
    if (check_each(arena, job, execution, error))
        return true;
    if (!options->dry_run)
        return false;
    return notes_add(&job->notes, NOTE_WARNING, error, "a real run would stop: %s", error->message);
}

bool job_side_destination(Arena *arena, const Job *job, Destination *destination, Error *error) {
    const Destination *given = &job->options->destination;
    *destination = (Destination){.force = given->force, .no_clobber = given->no_clobber};
    for (size_t i = 0; i < given->other_inputs.count; i++)
        TRY_APPEND(arena, &destination->other_inputs, error, given->other_inputs.items[i]);
    return destination_add_inputs(arena, destination, &job->source, error);
}

bool job_check_side_path(const Job *job, const char *option, const char *path, Error *error) {
    for (const Plan *plan = job->plans; path && plan < job->plans + job->output_count; plan++)
        for (size_t i = 0; i < plan->shards.count; i++)
            if (paths_are_one_name(path, plan->shards.items[i].path))
                FAIL_USAGE(error, "%s names the same file as OUT", option);
    return true;
}

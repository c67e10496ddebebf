// Runs a job for a tool.
#include "common/job_tool.h"

#include "common/job_report.h"

bool gather_model_paths(Tool *tool, const char **model) {
    StringList models = {0};
    if (*model)
        TRY_APPEND(&tool->arena, &models, &tool->error, *model);
    for (size_t i = 0; i < tool->operands.count; i++)
        TRY_APPEND(&tool->arena, &models, &tool->error, tool->operands.items[i]);
    shard_paths_collapse(&models);
    if (models.count > 1)
        FAIL_USAGE(&tool->error, "only one MODEL can be given, and '%s' would be a second", models.items[1]);
    *model = models.count ? models.items[0] : NULL;
    return true;
}

bool run_job(Tool *tool, JobOptions *options) {
    if (options->destination.force && options->destination.no_clobber)
        FAIL_USAGE(&tool->error, "--force and --no-clobber cannot be used together");
    options->strict = tool->strict;
    options->recipe.plan_only = options->dry_run;
    Job job;
    TRY(job_plan(&tool->arena, options, tool->isa, &job, &tool->error));
    tool_print_notes(tool, &job.notes);
    if (!options->dry_run) {
        ProgressDisplay display;
        const Execution execution = tool_execution(tool, &display);
        const bool written = job_write(&tool->arena, &job, &execution, &tool->error);
        progress_end(&display);
        TRY(written);
    }
    report_job(tool, &job);
    return true;
}

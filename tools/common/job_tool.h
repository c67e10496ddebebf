// The options and the running of a job, for the tools that write models.
#pragma once

#include "common/tool.h"
#include "job/job.h"

// --dry-run, --force and --no-clobber.
OptionTable output_options(JobOptions *job);
// The limits of shards, --part and --resume.
OptionTable shard_options(JobOptions *job);
// --lora and --lora-scaled.
OptionTable adapter_options(Adapters *adapters);
// Calibration and size targets.
OptionTable analysis_options(JobOptions *job);
// Types, rules and importance.
OptionTable recipe_options(JobOptions *job);

// Appends paths that are separated by commas, unless `value` as a whole names a file.
OptionParser parse_paths; // StringList

// Adds an edit to a job.
bool add_edit(Arena *arena, JobOptions *job, Edit edit, Error *error);
OptionParser parse_set;     // JobOptions
OptionParser parse_presets; // JobOptions

// A wildcard over a set puts its later shards among the operands. Fails if they name a second model.
bool gather_model_paths(Tool *tool, const char **model);
// Plans, writes unless it is a dry run, and reports.
bool run_job(Tool *tool, JobOptions *options);

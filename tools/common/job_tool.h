// The options and the running of a job, for the tools that write models.
#pragma once

#include "common/tool.h"
#include "job/job.h"

typedef struct {
    Option options[16];
} OptionTable;

// --dry-run, --force and --no-clobber.
OptionTable output_options(JobOptions *job);
// The limits of shards, --part and --resume.
OptionTable shard_options(JobOptions *job);
// --lora and --lora-scaled.
OptionTable adapter_options(JobOptions *job);
// Types, rules and importance.
OptionTable recipe_options(JobOptions *job);

// Adds an edit to a job.
bool add_edit(Arena *arena, JobOptions *job, Edit edit, Error *error);
OptionParser parse_set;     // JobOptions
OptionParser parse_presets; // JobOptions

// Plans, writes unless it is a dry run, and reports.
bool run_job(Tool *tool, JobOptions *options);

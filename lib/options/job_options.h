// The options of jobs that write models, for the tools and the public API.
#pragma once

#include "job/job.h"
#include "options/options.h"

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

// All of those, and what only quantize has. The list points into the struct.
enum { QUANTIZE_TABLES = 6 };
typedef struct {
    OptionTable tables[QUANTIZE_TABLES];
    const Option *list[QUANTIZE_TABLES + 1];
} QuantizeTables;
void quantize_tables(JobOptions *job, QuantizeTables *all);

// Appends paths that are separated by commas, unless `value` as a whole names a file.
OptionParser parse_paths; // StringList

// Adds an edit to a job.
bool add_edit(Arena *arena, JobOptions *job, Edit edit, Error *error);
OptionParser parse_set;     // JobOptions
OptionParser parse_presets; // JobOptions

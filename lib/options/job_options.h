// The options of jobs that write models, for the tools and the public API.
#pragma once

#include "job/job.h"
#include "options/options.h"

// Types, rules, importance, calibration and size targets.
void add_quantizing_options(OptionSet *set, JobOptions *job);
// What every tool that writes a model takes: metadata, pruning, adapters, shards, and what may be replaced.
void add_writing_options(OptionSet *set, JobOptions *job);
// --lora and --lora-scaled.
OptionTable adapter_options(Adapters *adapters);

// These append lists that are separated by commas. A comma in the path of a file that exists separates nothing.
OptionParser parse_paths;           // StringList
OptionParser parse_adapters;        // Adapters
OptionParser parse_scaled_adapters; // Adapters, as ADAPTER:SCALE

#define ARCHITECTURE_FILE_HELP "describe one more architecture, in JSON; may be repeated"
OptionParser parse_architecture_file; // Catalog *, which may start as NULL

// Adds an edit to a job.
bool add_edit(Arena *arena, JobOptions *job, Edit edit, Error *error);
OptionParser parse_set;     // JobOptions
OptionParser parse_presets; // JobOptions
OptionTable own_text_options(OwnTextOptions *options);

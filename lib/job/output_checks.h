// The checks on a job's planned outputs.
#pragma once

#include "job/job_state.h"

// Whether they may be written. In a dry run, what would stop them is a warning.
bool job_check_outputs(Arena *arena, Job *job, const Execution *execution, Error *error);
// For a file beside the models, such as a recipe. It lists the job's inputs.
bool job_side_destination(Arena *arena, const Job *job, Destination *destination, Error *error);
// Refuses the name of a model's file.
bool job_check_side_path(const Job *job, const char *option, const char *path, Error *error);

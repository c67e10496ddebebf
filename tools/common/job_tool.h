// The running of a job, for the tools that write models.
#pragma once

#include "common/tool.h"
#include "options/job_options.h"

// A wildcard over a set puts its later shards among the operands. Fails if they name a second model.
bool gather_model_paths(Tool *tool, const char **model);
// Plans, writes unless it is a dry run, and reports.
bool run_job(Tool *tool, JobOptions *options);

// Reports what a job planned or did.
#pragma once

#include "common/tool.h"
#include "job/job.h"

void report_job(Tool *tool, const Job *job);

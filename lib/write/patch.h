// Changes a file in place where that is as safe as replacing it: when all that differs lies in one disk sector.
#pragma once

#include "write/plan.h"

// For a plan that replaces its one input. Sets the action to SHARD_PATCH if that is possible.
bool patch_plan(Arena *arena, Plan *plan, Error *error);
bool patch_apply(const Plan *plan, Error *error);

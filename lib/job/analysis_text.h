// The text of an analysis: the user's, if there is any, and the model's own.
#pragma once

#include "job/analysis.h"

// Reads the user's text, makes room for the model's, and shares the chunks out among the stages.
bool analysis_plan_text(Analysis *analysis, Isa isa);
// Generates what the work folder does not hold yet, and puts the chunks in their places.
bool analysis_complete_text(Analysis *analysis, Progress *progress);

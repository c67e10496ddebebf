// What the tools that run models on a text share.
#pragma once

#include "calibrate/summary.h"
#include "common/job_tool.h"

// The text and its chunks, and what may be replaced.
OptionTable text_options(TextRunOptions *run);
// Like tool_execution, for work that counts tokens.
Execution tool_token_execution(const Tool *tool, ProgressDisplay *display);
// llama.cpp's lines: the perplexity after each chunk, and the final estimate.
void print_perplexity(Scores scores, size_t chunk_length, bool each_chunk);
void json_add_estimate(cJSON *object, const char *key, Estimate estimate);

// One run that scores models on a text, by themselves or against a reference.
#pragma once

#include "calibrate/summary.h"
#include "job/text_run.h"

typedef struct {
    StringList models;
    const char *reference;
    Adapters reference_adapters;
    const char *logits_path; // llama-perplexity's file
    bool reads_logits;       // as the reference; or else the file is written
    const char *page_path;   // a report that the caller writes
    TextRunOptions run;
    StringList allowed_warnings;
} EvalOptions;

typedef struct {
    Network *network;
    uint64_t bytes; // of its files
    Scores scores;
} Evaluated;

typedef struct {
    EvalOptions options;
    Evaluated *models;
    Network *reference;
    Chunks chunks;
    OwnText own_text;
    bool has_text; // the chunks hold their tokens
    LogitsFile logits;
    SideFile logits_output, page; // without a path if they are not wanted
    Fingerprint fingerprint;      // for the page
    Notes notes;
} EvalJob;

static inline bool eval_compares(const EvalJob *job) { return job->reference || job->options.reads_logits; }

// Checks all that can be checked without reading the weights. The job must stay where it is.
bool eval_job_plan(Arena *arena, const EvalOptions *options, const Execution *execution, EvalJob *job, Error *error);
// For a page, reads the weights, to recognise an earlier one and to mark the new one. Progress counts bytes.
bool eval_job_identify(Arena *arena, EvalJob *job, const Execution *execution, Error *error);
// Progress counts tokens, once for each model.
bool eval_job_run(Arena *arena, EvalJob *job, const Execution *execution, Error *error);

// For the files that carry it out.

bool eval_job_check_outputs(Arena *arena, EvalJob *job, Error *error);
// Lets the model write the text, if none was given.
bool eval_job_complete_text(Arena *arena, EvalJob *job, const Execution *execution, Error *error);

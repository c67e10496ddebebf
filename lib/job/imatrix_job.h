// One run that makes, combines or converts importance matrices.
#pragma once

#include "calibrate/activations.h"
#include "calibrate/score.h"
#include "job/text_run.h"

typedef struct {
    const char *model; // NULL to only combine
    TextRunOptions run;
    StringList earlier_files, allowed_warnings;
    const char *output; // NULL to write nothing
    bool as_dat, skip_perplexity;
    uint64_t most_between_snapshots, between_copies; // chunks; 0 for no wish
} ImatrixOptions;

typedef struct {
    ImatrixOptions options;
    Network *network;
    Chunks chunks;
    OwnText own_text;
    ActivationTotals totals;
    Scores scores;
    Fingerprint fingerprint; // of a job that runs a model
    Bytes combined;          // the output of one that does not
    SideFile output;
    size_t chunks_saved;
    Notes notes;
} ImatrixJob;

// Checks all that can be checked without reading the weights. The job must stay where it is.
bool imatrix_job_plan(Arena *arena, const ImatrixOptions *options, const Execution *execution, ImatrixJob *job,
                      Error *error);
// Reads the weights, to recognise earlier results and to mark the new one. Progress counts bytes.
bool imatrix_job_identify(Arena *arena, ImatrixJob *job, const Execution *execution, Error *error);
// Progress counts tokens.
bool imatrix_job_run(Arena *arena, ImatrixJob *job, const Execution *execution, Error *error);

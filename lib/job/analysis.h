// The step of a job that runs the model. work_folder.h finds its saved work, and analysis_run.h does what is left.
#pragma once

#include "calibrate/cost.h"
#include "calibrate/result_file.h"
#include "job/text_run.h"
#include "recipe/importance.h"

typedef struct {
    ChunkOptions text; // the user's, if it has any path
    bool self_calibrates;
    struct {
        uint64_t value;
        bool is_given;
    } own_tokens;
    OwnTextOptions own_text;
    const char *folder; // kept for reuse; by default one beside the output, which is removed on success
    bool distill;
    bool only; // write no model
} AnalysisOptions;

static inline bool analysis_is_wanted(const AnalysisOptions *options) {
    return options->text.paths.count || options->self_calibrates;
}

// The one that messages name.
static inline const char *analysis_option(const AnalysisOptions *options) {
    return options->text.paths.count ? "--calibrate" : "--self-calibrate";
}

typedef struct {
    Arena *arena;
    AnalysisOptions options;
    Effort effort;
    Method method;
    Network *original;
    Destination destination; // of the saved text
    OwnText own_text;
    Chunks text;             // all of it, with zeros where it has not been generated yet
    Chunks chunks, held_out; // its two parts
    Fingerprint inputs;      // the model, the text and the options
    uint64_t id;             // of all that decides the sensitivities
    const char *folder, *text_names;
    bool has_saved_work; // the folder holds some job's
    Sensitivity sensitivity;
    CostModel costs;
    Notes *notes;
    Error *error;
} Analysis;

// Opens the network and the text.
bool analysis_open(Analysis *analysis, const Model *source, const char *path, Isa isa);
// Gives the tensors their measured importance, if that is known.
bool analysis_share_importance(const Analysis *analysis, Importance *importance);
// Whether one pass over the text serves all the outputs.
bool analysis_shares_passes(const Analysis *analysis);
// What is left to do for these results. It is in the unit of cost.h.
uint64_t analysis_work(const Analysis *analysis, size_t missing_results);

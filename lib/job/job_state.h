// What a job is asked to do, and all that it has found out so far.
#pragma once

#include "job/analysis.h"
#include "job/analysis_needs.h"
#include "model/edits.h"
#include "recipe/recipe.h"
#include "write/write.h"

// Stands for the preset's name in the output's path.
#define TYPE_PLACEHOLDER "{type}"

typedef struct {
    uint64_t *items;
    size_t count;
} LayerList;

typedef struct {
    uint64_t bytes; // of the files,
    double bits;    // or else for each weight
} SizeTarget;

typedef struct {
    const char *input;
    const char *output; // NULL to replace the input, or the first shard of its set
    struct {
        const Preset **items;
        size_t count;
    } presets; // one output for each; with none, the tensors are copied as they are, unchecked and in their order
    bool name_copies_by_type; // COPY goes by the name of the file type that it keeps
    ImportOptions import;
    Adapters adapters;
    struct {
        const Preset *preset; // if set, the input is a PEFT folder that becomes a GGUF adapter of this type
        const char *base;
    } adapter_export;
    RecipeOptions recipe;
    ImportanceOptions importance;
    AnalysisOptions analysis;
    struct {
        SizeTarget *items;
        size_t count;
    } targets;               // the preset "auto" has an output for each
    const char *recipe_path; // where to save the chosen types
    LayerList pruned_layers;
    Edits edits;
    const char *model_name; // wins over the edits
    const char *remark;     // optional: the first of the notes
    Splitting splitting;
    Destination destination;
    bool strict;                 // warnings are errors,
    StringList allowed_warnings; // except these
    bool dry_run;                // nothing will be written, so what stands in the way of that is only a warning
} JobOptions;

static inline size_t job_output_count(const JobOptions *options) {
    return max_u64(options->presets.count, 1) + max_u64(options->targets.count, 1) - 1;
}

static inline bool job_changes_tensors(const JobOptions *options) {
    return options->adapters.count || options->pruned_layers.count || options->import.without_prediction_layers;
}

typedef struct {
    const Preset *preset;
    SizeTarget target; // of the preset "auto"
    const char *type_name;
    const char *type_label; // the same, but MIXED_LABEL for the types of a size target
    const char *path;       // OUT, with the type filled in
    Model model;
    Decision *decisions;         // by tensor; NULL without a preset
    double predicted_divergence; // of a choice from measured sensitivities; or else 0
    bool is_calibrated;          // false for types that calibration leaves alone
    Fingerprint fingerprint;
    Calibrated calibrated;
} JobOutput;

typedef struct {
    const JobOptions *options;
    RecipeOptions recipe_options;      // the options', with the instruction set
    Model input;                       // as it was opened
    Model source;                      // after merging, pruning and edits
    Metadata changed_keys, added_keys; // by the edits
    Importance importance;
    const TypeDivergences *divergences; // by tensor; predicted from `importance`, once a size target has needed them
    Analysis analysis;
    Needs needs; // of the analysis that is left to do
    size_t output_count;
    JobOutput *outputs;
    Plan *plans;
    Destination destination;
    SideFile recipe;
    Bytes earlier_recipe; // what a file must hold to be replaced by it
    Notes notes;
} Job;

// Gives each tensor of a model its type.
#pragma once

#include "recipe/budget.h"
#include "recipe/grids.h"
#include "recipe/importance.h"
#include "recipe/presets.h"
#include "recipe/user_rules.h"
#include "stream/difference.h"

#define KEY_CALIBRATION_DATASET "quantize.calibration.dataset"
#define KEY_CALIBRATION_CHUNKS "quantize.calibration.chunks_count"
#define KEY_CALIBRATION_FINGERPRINT "quantize.calibration.fingerprint"

typedef struct {
    bool given;
    TensorType type;
} OptionalType;

typedef struct {
    Effort effort;
    Execution execution;     // for the rows that are sampled to choose a merged tensor's type
    const TensorGrid *grids; // by tensor; may be NULL if none is to be quantized
    bool pure;               // the preset's base type for every tensor that it converts
    bool leave_output;       // output.weight keeps its type
    bool allow_requantize;   // quantized tensors may change type
    bool measure;
    bool plan_only; // a preset that lacks its imatrix is then only a warning
    OptionalType output_type, embedding_type;
    UserRules rules; // the first that matches wins
} RecipeOptions;

typedef struct {
    TensorType source_type;
    TensorType wanted_type; // differs from the tensor's type after a fallback or a raise
    const char *reason;
    bool is_open; // neither kept nor the user's
    bool by_user; // an option or a rule chose the type
    bool raised;  // the wanted type needs an imatrix entry, and there is none
    bool uses_imatrix;
    Difference error;  // filled while writing, if measured
    Survival survival; // filled while writing, if adapters changed the tensor
} Decision;

// False if the preset and the options are sure to give no tensor a quantized type.
bool recipe_may_quantize(const Preset *preset, const RecipeOptions *options);

// Replaces each tensor with its conversion, and updates the metadata. `decisions` has room for every tensor.
// The budget is for the preset "auto".
bool recipe_apply(Arena *arena, Model *model, const Preset *preset, const RecipeOptions *options, Budget *budget,
                  const Importance *importance, Decision *decisions, Notes *notes, Error *error);

// What a model's mix of types is called.
#pragma once

#include "model/model.h"

// MIXED_LABEL in the result of a size target, whose general.file_type only names the commonest of its types.
#define KEY_TYPE_LABEL "quantize.type_label"
#define MIXED_LABEL "mixed"

bool model_is_mixed(const Model *model);
// The name of general.file_type's preset.
const char *model_file_type(const Model *model, const char *fallback);
// MIXED_LABEL, or else that name.
const char *model_type_label(const Model *model, const char *fallback);

// Names a model's types from its keys.
#include "recipe/type_label.h"

#include "base/text.h"
#include "recipe/presets.h"

bool model_is_mixed(const Model *model) {
    return text_equals(metadata_string(&model->metadata, KEY_TYPE_LABEL, ""), MIXED_LABEL);
}

const char *model_file_type(const Model *model, const char *fallback) {
    const Preset *preset = preset_of_file_type(metadata_number(&model->metadata, KEY_FILE_TYPE, UINT64_MAX));
    return preset ? preset->name : fallback;
}

const char *model_type_label(const Model *model, const char *fallback) {
    return model_is_mixed(model) ? MIXED_LABEL : model_file_type(model, fallback);
}

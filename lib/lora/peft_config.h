// PEFT's adapter_config.json.
#pragma once

#include "model/folder.h"

// Refuses other methods than LoRA, and every option that is set and not known to be handled.
const cJSON *peft_config_read(const SourceFolder *folder);
// Whether a list in the config, such as target_parameters, names the end of this dotted path.
bool peft_config_lists(const cJSON *config, const char *list, const char *path);
// The scale of the module or parameter at `path`, from alpha_pattern, lora_alpha and use_rslora.
bool peft_config_scale(const SourceFolder *folder, const cJSON *config, const char *path, uint64_t rank, float *scale);

// Maps a checkpoint's tensors to the model's, by the architecture's rules.
#pragma once

#include "import/checkpoint.h"
#include "import/config.h"

// Without the prefixes of wrapping modules, such as "model." or "transformer.".
const char *module_name_within_model(const char *name);
// Part of a vision or audio tower.
bool module_is_not_text(const char *name);
// Qwen3-VL's extra mergers are numbered by themselves, and in a GGUF by the layers that feed them.
const char *module_renumber_deepstack(const SourceFolder *folder, const char *name);
uint64_t weights_count_prediction_layers(const Checkpoint *checkpoint);
// The model has its settings. Every tensor must be used, or be known not to matter. Takes the vocabulary's size from
// the embedding.
bool weights_map(const SourceFolder *folder, Config *config, Checkpoint *checkpoint);

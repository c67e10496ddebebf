// Maps a checkpoint's tensors to the model's, by the architecture's rules.
#pragma once

#include "import/checkpoint.h"
#include "import/config.h"

// Without the prefixes of wrapping modules, such as "model." or "transformer.".
const char *module_name_within_model(const char *name);
// Every tensor must be used, or be known not to matter. Takes the vocabulary's size from the embedding.
bool weights_map(const SourceFolder *folder, Config *config, Checkpoint *checkpoint);

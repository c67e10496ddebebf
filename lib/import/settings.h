// Turns a config into the model's metadata.
#pragma once

#include "import/config.h"

bool settings_write(const SourceFolder *folder, const Config *config);
// Also adds the tensors of rope factors.
bool rope_write(const SourceFolder *folder, const Config *config);
// From sentence-transformers' modules.json, if there is one.
bool pooling_write(const SourceFolder *folder);

// Sets "<architecture>.<key>" to a u32, f32 or bool.
bool setting_put(const SourceFolder *folder, const char *key, ValueType type, double number);
bool setting_put_text(const SourceFolder *folder, const char *key, const char *text);
bool setting_put_list(const SourceFolder *folder, const char *key, ValueType type, const void *items, size_t count);

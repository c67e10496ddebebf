// A model's config.json, under one set of names and with transformers' defaults filled in.
#pragma once

#include "import/architecture.h"
#include "model/folder.h"

typedef struct {
    const Architecture *architecture;
    cJSON *values;
    bool multimodal;
    uint64_t layers, heads;
    uint64_t sizes[SIZE_COUNT];
} Config;

// Refuses an unknown architecture, and settings that llama.cpp cannot follow.
bool config_read(const SourceFolder *folder, Config *config);
// `allowed` is JSON in single quotes, with a list of values for each setting. Null always passes.
bool config_check_allowed(Arena *arena, const cJSON *settings, const char *allowed, Error *error);
// Fails with the one message for all such settings.
bool config_refuse(Arena *arena, const char *name, const cJSON *value, Error *error);

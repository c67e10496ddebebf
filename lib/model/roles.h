// What a tensor does in its model, as far as its name and shape tell.
#pragma once

#include "model/model.h"

#define EMBEDDING_TENSOR "token_embd.weight"
#define OUTPUT_TENSOR "output.weight"

typedef enum {
    ROLE_OTHER,
    ROLE_OUTPUT,
    ROLE_EMBEDDING,
    ROLE_QUERY,
    ROLE_KEY,
    ROLE_VALUE,
    ROLE_ATTENTION_OUTPUT,
    ROLE_GATE,
    ROLE_UP,
    ROLE_DOWN,
    ROLE_COUNT,
} Role;

Role role_of(const char *name);
const char *role_name(Role role);

// Whether the model has llama.cpp's numbered layers. Others, such as projectors and diffusion models, get more caution.
bool is_language_model(const Model *model);
// Why presets leave the tensor in its type, or NULL if they convert it.
const char *reason_to_keep(const ModelTensor *tensor, bool language_model);

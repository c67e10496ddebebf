// How a transformers architecture maps to llama.cpp's. docs/convert.md shows how to add one.
#pragma once

#include "gguf/metadata.h"

typedef enum {
    SIZE_NONE,
    SIZE_HIDDEN,
    SIZE_VOCABULARY,
    SIZE_POSITIONS,
    SIZE_TOKEN_TYPES,
    SIZE_HEAD,
    SIZE_QUERIES,
    SIZE_KEYS,
    SIZE_FUSED_QKV,
    SIZE_FEED_FORWARD,
    SIZE_FUSED_GATE_UP,
    SIZE_EXPERTS,
    SIZE_EXPERT_FEED_FORWARD,
    SIZE_COUNT,
} Size;

typedef enum {
    AS_STORED,
    INTERLEAVED, // llama.cpp's rope pairs neighbours where transformers' pairs the halves of a head
    TRANSPOSED,  // a Conv1D module
    PLUS_ONE,    // a norm that scales by 1 + weight
} Transform;

#define ALWAYS ""

// In names, {L} stands for the layer and {E} for the expert; experts are stacked.
typedef struct {
    const char *source; // the module, without any prefix such as "model."; alternatives are separated by |
    const char *target;
    Size rows, columns; // of the result; a vector has no columns
    const char *bias;   // ALWAYS, or the setting that says whether there is one
    Transform transform;
} ModuleRule;

typedef struct {
    const char *key;  // follows "<architecture>."
    const char *name; // in the config; left out if it is null there
    ValueType type;
} SettingRule;

typedef enum { ROPE_NONE, ROPE_PLAIN, ROPE_WITH_LLAMA3, ROPE_WITH_LONGROPE, ROPE_BY_LAYER_TYPE } RopeSupport;

enum { MAX_RULE_LISTS = 6 };

// The JSON here uses single quotes, and the names that Llama's config uses.
typedef struct {
    const char *model_type;
    const char *name;                          // general.architecture
    const char *defaults;                      // JSON: transformers' values for what config.json leaves out
    const char *aliases;                       // JSON: this config's own names for settings
    const char *allowed;                       // JSON: the values of settings that llama.cpp has built in
    const ModuleRule *modules[MAX_RULE_LISTS]; // each ends with an empty rule
    const SettingRule *settings[MAX_RULE_LISTS];
    const char *ignored; // patterns of tensors that do not affect the output, separated by |
    RopeSupport rope;
    bool always_tied;           // llama.cpp takes no output layer
    bool has_sliding_layers;    // llama.cpp gives all but every Nth layer a sliding window
    uint64_t wide_scale_layers; // with this many layers, llama.cpp scales attention by width / heads
} Architecture;

const Architecture *architecture_list(size_t *count);

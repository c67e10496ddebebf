// Rotary position settings, from either generation of transformers' configs.
#include "import/settings.h"

#include "tensor/ops.h"

#include <math.h>

typedef struct {
    const SourceFolder *folder;
    const Config *config;
    const cJSON *parameters;
    double base, factor, original_length;
    uint64_t dimensions;
} Rope;

static const char *kind_of(const cJSON *parameters) {
    const char *kind = json_string(parameters, json_get(parameters, "rope_type") ? "rope_type" : "type");
    return *kind ? kind : "default";
}

// Old configs keep some of these beside the others.
static double parameter(const Rope *rope, const char *name, double fallback) {
    return json_number(rope->parameters, name, json_number(rope->config->values, name, fallback));
}

static bool refuse(const Rope *rope) {
    return config_refuse(rope->folder->arena, "the rope setting", rope->parameters, rope->folder->error);
}

static bool add_factors(const Rope *rope, const char *name, const float *factors) {
    const SourceFolder *folder = rope->folder;
    const Tensor *data = tensor_constant(folder->arena, factors, rope->dimensions / 2, folder->error);
    TRY(data);
    TRY_APPEND(folder->arena, &folder->model->tensors, folder->error, (ModelTensor){name, data, name});
    return true;
}

static bool put_scaling(const Rope *rope, const char *kind) {
    const SourceFolder *folder = rope->folder;
    const char *key =
        arena_format(folder->arena, folder->error, "%s.rope.scaling.type", model_architecture(folder->model));
    return key && metadata_set_string(folder->arena, &folder->model->metadata, key, kind, folder->error) &&
           setting_put(folder, "rope.scaling.factor", VALUE_F32, rope->factor);
}

static bool write_yarn(const Rope *rope) {
    const SourceFolder *folder = rope->folder;
    TRY(config_check_allowed(
        folder->arena, rope->parameters,
        "{'beta_fast': [32], 'beta_slow': [1], 'truncate': [true], 'mscale': [], 'mscale_all_dim': []}",
        folder->error));
    const double built_in = rope->factor > 1 ? 1 + 0.1 * log(rope->factor) : 1;
    const double attention = json_number(rope->parameters, "attention_factor", built_in);
    return put_scaling(rope, "yarn") &&
           setting_put(folder, "rope.scaling.original_context_length", VALUE_U32, rope->original_length) &&
           (attention == built_in || setting_put(folder, "rope.scaling.attn_factor", VALUE_F32, attention / built_in));
}

// Long wavelengths are slowed by the whole factor, short ones not at all, and those between by a blend.
static bool write_llama3(const Rope *rope) {
    const double low = parameter(rope, "low_freq_factor", 1), high = parameter(rope, "high_freq_factor", 4);
    float *divisors = ARENA_NEW(rope->folder->arena, float, rope->dimensions / 2, rope->folder->error);
    TRY(divisors);
    for (uint64_t i = 0; i < rope->dimensions / 2; i++) {
        const double turns =
            rope->original_length / (2 * M_PI * pow(rope->base, 2.0 * (double)i / (double)rope->dimensions));
        const double blend = fmin(fmax((turns - low) / (high - low), 0), 1);
        divisors[i] = (float)(1 / ((1 - blend) / rope->factor + blend));
    }
    return add_factors(rope, "rope_freqs.weight", divisors);
}

static bool add_listed_factors(const Rope *rope, const char *setting, const char *name) {
    const cJSON *list = json_get(rope->parameters, setting);
    if ((uint64_t)cJSON_GetArraySize(list) != rope->dimensions / 2)
        FAIL(rope->folder->error, "the rope's %s must have one number for each pair of dimensions", setting);
    float *factors = ARENA_NEW(rope->folder->arena, float, rope->dimensions / 2, rope->folder->error), *next = factors;
    TRY(factors);
    JSON_EACH(factor, list) { *next++ = (float)cJSON_GetNumberValue(factor); }
    return add_factors(rope, name, factors);
}

static bool write_longrope(const Rope *rope) {
    const double usual = rope->factor > 1 ? sqrt(1 + log(rope->factor) / log(rope->original_length)) : 1;
    return add_listed_factors(rope, "long_factor", "rope_factors_long.weight") &&
           add_listed_factors(rope, "short_factor", "rope_factors_short.weight") &&
           setting_put(rope->folder, "rope.scaling.attn_factor", VALUE_F32,
                       json_number(rope->parameters, "attention_factor", usual));
}

static bool write_scaling(const Rope *rope) {
    const RopeSupport support = rope->config->architecture->rope;
    const char *kind = kind_of(rope->parameters);
    // Dynamic scaling only starts past the context length.
    if (text_equals(kind, "default") || text_equals(kind, "dynamic"))
        return true;
    if (support == ROPE_WITH_LONGROPE)
        return text_equals(kind, "longrope") || text_equals(kind, "su") || text_equals(kind, "yarn")
                   ? write_longrope(rope)
                   : refuse(rope);
    if (text_equals(kind, "linear"))
        return put_scaling(rope, "linear");
    if (text_equals(kind, "yarn") && !rope->config->architecture->has_sliding_layers)
        return write_yarn(rope);
    return text_equals(kind, "llama3") && support == ROPE_WITH_LLAMA3 ? write_llama3(rope) : refuse(rope);
}

// Sliding layers have their own base, and no scaling.
static bool write_sliding_base(Rope *rope) {
    const cJSON *sliding = json_get(rope->parameters, "sliding_attention"),
                *full = json_get(rope->parameters, "full_attention");
    if (!text_equals(kind_of(sliding), "default"))
        return refuse(rope);
    rope->parameters = full ? full : rope->parameters;
    return setting_put(
        rope->folder, "rope.freq_base_swa", VALUE_F32,
        json_number(sliding, "rope_theta", json_number(rope->config->values, "rope_local_base_freq", 0)));
}

bool rope_write(const SourceFolder *folder, const Config *config) {
    const RopeSupport support = config->architecture->rope;
    const cJSON *old = json_get(config->values, "rope_scaling");
    Rope rope = {folder, config, old ? old : json_get(config->values, "rope_parameters")};
    TRY(support != ROPE_BY_LAYER_TYPE || write_sliding_base(&rope));
    const double length = (double)config->sizes[SIZE_POSITIONS], share = parameter(&rope, "partial_rotary_factor", 1);
    if (share != 1 && !(support == ROPE_WITH_LONGROPE && share > 0 && share < 1))
        FAIL(folder->error, "a partial_rotary_factor of %g is not supported for this architecture", share);
    if (json_get(rope.parameters, "full_attention") || json_get(rope.parameters, "mrope_section") ||
        json_get(rope.parameters, "llama_4_scaling_beta"))
        return refuse(&rope);
    rope.base = parameter(&rope, "rope_theta", 0);
    rope.dimensions = (uint64_t)((double)config->sizes[SIZE_HEAD] * share);
    // Here the outer value wins, as it does in transformers.
    rope.original_length = json_number(config->values, "original_max_position_embeddings",
                                       parameter(&rope, "original_max_position_embeddings", length));
    rope.factor = json_number(rope.parameters, "factor", length / rope.original_length);
    if (!(rope.base > 0 && rope.factor > 0 && rope.original_length > 1))
        FAIL(folder->error, "rope_theta, the rope's factor and its original length must be positive numbers");
    if (support == ROPE_WITH_LONGROPE)
        TRY(setting_put(folder, "rope.scaling.original_context_length", VALUE_U32, rope.original_length));
    return setting_put(folder, "rope.freq_base", VALUE_F32, rope.base) &&
           setting_put(folder, "rope.dimension_count", VALUE_U32, (double)rope.dimensions) && write_scaling(&rope);
}

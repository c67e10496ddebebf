// Maps a checkpoint's tensors to the model's.
#include "import/weights.h"

#include "base/numbers.h"
#include "import/encodings.h"
#include "import/modules.h"
#include "model/roles.h"
#include "tensor/ops.h"

#include <inttypes.h>
#include <stdio.h>

#define OTHER_MODALITIES "*vision*|*visual*|*audio*|*multi_modal_projector*|*mm_projector*|*image_newline*|*connector*"
#define BUFFERS "*.rotary_emb.inv_freq|rotary_emb.inv_freq|*.k_scale|*.v_scale|*.kv_scale"

typedef struct {
    const SourceFolder *folder;
    Config *config;
    WeightReader reader;
} Mapper;

const char *module_name_within_model(const char *name) {
    static const char *const prefixes[] = {"model.", "language_model.", "text_model.",
                                           "model.", "transformer.",    "bert."};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        name += text_starts_with(name, prefixes[i]) ? strlen(prefixes[i]) : 0;
    return name;
}

static bool normalise_names(const SourceFolder *folder, Checkpoint *checkpoint) {
    for (size_t i = 0; i < checkpoint->tensors.count; i++) {
        const char **name = &checkpoint->tensors.items[i].name;
        *name = module_name_within_model(*name);
        if (text_ends_with(*name, "LayerNorm.gamma") || text_ends_with(*name, "LayerNorm.beta"))
            TRY(*name = arena_format(folder->arena, folder->error, "%.*s.%s", (int)(strrchr(*name, '.') - *name), *name,
                                     text_ends_with(*name, "gamma") ? "weight" : "bias"));
    }
    return checkpoint_index(folder, checkpoint);
}

static bool check_stored(const Mapper *mapper, const char *module, const char *suffix, const Tensor *data,
                         Shape expected) {
    const SourceFolder *folder = mapper->folder;
    if (!data)
        FAIL(folder->error, "%s: tensor %s%s is missing", folder->path, module, suffix);
    if (!shape_equals(&data->shape, &expected))
        FAIL(folder->error, "%s: tensor %s%s has the shape %s, and config.json makes it %s (row length first)",
             folder->path, module, suffix, shape_text(&data->shape).text, shape_text(&expected).text);
    if (!type_is_float(data->type))
        FAIL(folder->error, "%s: tensor %s%s is not F32, F16 or BF16, and no quantization_config explains it",
             folder->path, module, suffix);
    return true;
}

// Current transformers can keep a layer's experts in two tensors: gate_up_proj, with each gate before its up, and
// down_proj.
static bool take_fused_expert(const Mapper *mapper, const char *module, uint64_t expert, Shape shape,
                              ModelTensor *found) {
    const char *number = strstr(module, ".experts.");
    const bool down = text_ends_with(module, ".down_proj");
    char start[MAX_MODULE_NAME];
    snprintf(start, sizeof start, "%.*s.experts.", number ? (int)(number - module) : 0, module);
    const StoredTensor *fused = checkpoint_take(mapper->reader.checkpoint, start, down ? "down_proj" : "gate_up_proj");
    if (!number || !fused)
        return true;
    const uint64_t rows = shape_rows(&shape), parts = down ? 1 : 2;
    TRY(check_stored(mapper, fused->name, "", fused->data,
                     (Shape){3, {shape_columns(&shape), parts * rows, mapper->config->sizes[SIZE_EXPERTS]}}));
    found->file = fused->file;
    found->data =
        tensor_slice_rows(mapper->folder->arena, fused->data,
                          (expert * parts + text_ends_with(module, ".up_proj")) * rows, rows, mapper->folder->error);
    return found->data != NULL;
}

// Tries each of the rule's names. `module` is left as the one that was found, or else the first.
static bool take_weight(const Mapper *mapper, const ModuleRule *rule, uint64_t layer, uint64_t expert, Shape shape,
                        ModuleName *module, ModelTensor *found) {
    found->data = NULL;
    for (const char *source = rule->source; source && !found->data; source = module_next_alternative(source)) {
        *module = module_name(source, layer, expert);
        TRY(weight_reader_take(&mapper->reader, module->text, shape, &found->data, &found->file));
        TRY(found->data || take_fused_expert(mapper, module->text, expert, shape, found));
    }
    if (!found->data)
        *module = module_name(rule->source, layer, expert);
    return true;
}

static bool add_tensor(const Mapper *mapper, const ModuleRule *rule, uint64_t layer, const char *suffix,
                       ModelTensor tensor) {
    const SourceFolder *folder = mapper->folder;
    tensor.name = tensor.source_name =
        arena_format(folder->arena, folder->error, "%s%s", module_name(rule->target, layer, 0).text, suffix);
    TRY(tensor.name && (tensor.data = module_transform(folder->arena, rule, mapper->config->sizes[SIZE_HEAD],
                                                       tensor.data, folder->error)));
    // llama.cpp wants in F32 whatever it does not multiply as a matrix.
    if (reason_to_keep(&tensor, true))
        TRY(tensor.data = tensor_decode(folder->arena, tensor.data, folder->error));
    TRY_APPEND(folder->arena, &folder->model->tensors, folder->error, tensor);
    return true;
}

// A tied model may still store its output layer. It is kept only if it has come to differ from the embedding.
static bool is_redundant_output(const Mapper *mapper, const Tensor *output, bool *redundant) {
    const SourceFolder *folder = mapper->folder;
    uint64_t hashes[2] = {0};
    *redundant = json_flag(mapper->config->values, "tie_word_embeddings", false);
    if (*redundant && output) {
        TRY(tensor_fingerprint(output, &hashes[0], folder->error) &&
            tensor_fingerprint(folder->model->tensors.items[0].data, &hashes[1], folder->error));
        *redundant = hashes[0] == hashes[1];
    }
    if (!*redundant && mapper->config->architecture->always_tied)
        FAIL(folder->error, "%s: has an output layer of its own, which llama.cpp cannot use with this architecture",
             folder->path);
    return true;
}

static bool map_bias(const Mapper *mapper, const ModuleRule *rule, uint64_t layer, const char *module) {
    const bool expected = rule->bias && (!*rule->bias || json_flag(mapper->config->values, rule->bias, false));
    if (!expected)
        return mapper->reader.method ? weight_reader_skip_zero_bias(&mapper->reader, module) : true;
    const StoredTensor *bias = checkpoint_take(mapper->reader.checkpoint, module, ".bias");
    return check_stored(mapper, module, ".bias", bias ? bias->data : NULL,
                        (Shape){1, {mapper->config->sizes[rule->rows]}}) &&
           bias && add_tensor(mapper, rule, layer, ".bias", (ModelTensor){.data = bias->data, .file = bias->file});
}

static bool map_module(const Mapper *mapper, const ModuleRule *rule, uint64_t layer) {
    const SourceFolder *folder = mapper->folder;
    uint64_t *sizes = mapper->config->sizes;
    const uint64_t experts = strstr(rule->source, "{E}") ? sizes[SIZE_EXPERTS] : 0;
    struct {
        const Tensor **items;
        size_t count;
    } parts = {0};
    ModelTensor found = {0};
    ModuleName module;
    Shape shape = module_stored_shape(rule, sizes);
    for (uint64_t expert = 0; expert < max_u64(experts, 1); expert++) {
        bool redundant = false;
        TRY(take_weight(mapper, rule, layer, expert, shape, &module, &found));
        if (found.data && text_equals(rule->target, "token_embd"))
            shape.sizes[1] = sizes[SIZE_VOCABULARY] = tensor_rows(found.data);
        if (text_equals(rule->target, "output"))
            TRY(is_redundant_output(mapper, found.data, &redundant));
        if (redundant)
            return true;
        TRY(check_stored(mapper, module.text, ".weight", found.data, shape));
        TRY_APPEND(folder->arena, &parts, folder->error, found.data);
    }
    if (experts)
        shape = (Shape){3, {shape.sizes[0], shape.sizes[1], experts}};
    TRY(found.data =
            tensor_reshape(folder->arena, tensor_join_rows(folder->arena, parts.items, parts.count, folder->error),
                           shape, folder->error));
    return add_tensor(mapper, rule, layer, ".weight", found) && map_bias(mapper, rule, layer, module.text);
}

static bool check_nothing_left(const Mapper *mapper, const Checkpoint *checkpoint) {
    const SourceFolder *folder = mapper->folder;
    Tally other_modalities = {0}, left_over = {0};
    for (size_t i = 0; i < checkpoint->tensors.count; i++) {
        const char *name = checkpoint->tensors.items[i].name;
        if (checkpoint->tensors.items[i].used || text_matches_any(name, BUFFERS) ||
            text_matches_any(name, mapper->config->architecture->ignored))
            continue;
        tally_add(mapper->config->multimodal && text_matches_any(name, OTHER_MODALITIES) ? &other_modalities
                                                                                         : &left_over,
                  name);
    }
    if (left_over.count)
        FAIL(folder->error, "%s: tensor %s has no place in the %s model that config.json describes (%zu such tensors)",
             folder->path, left_over.first, mapper->config->architecture->model_type, left_over.count);
    return notes_add_tally(folder->notes, NOTE_INFO, other_modalities,
                           "only the text model is converted; vision and audio tensors are left out", folder->error);
}

static TensorType float_type_of(const Config *config) {
    const StoredType *type =
        stored_type_find(json_string(config->values, json_get(config->values, "dtype") ? "dtype" : "torch_dtype"));
    return type && type_is_float(type->type) ? type->type : TYPE_F32;
}

bool weights_map(const SourceFolder *folder, Config *config, Checkpoint *checkpoint) {
    Mapper mapper = {folder,
                     config,
                     {folder->arena, checkpoint, NULL, json_get(config->values, "quantization_config"),
                      float_type_of(config), folder->error}};
    if (!weight_reader_start(&mapper.reader))
        FAIL_WITHIN(folder->error, "%s: quantization_config", source_path(folder, "config.json"));
    TRY(normalise_names(folder, checkpoint));
    for (size_t list = 0; list < MAX_RULE_LISTS; list++)
        for (const ModuleRule *rule = config->architecture->modules[list]; rule && rule->source; rule++)
            for (uint64_t layer = 0; layer < (strstr(rule->source, "{L}") ? config->layers : 1); layer++)
                TRY(map_module(&mapper, rule, layer));
    return check_nothing_left(&mapper, checkpoint);
}

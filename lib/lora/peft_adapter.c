// Reads a PEFT folder, mapping its modules to the base model's tensors by the rules that convert models.
#include "lora/adapter.h"

#include "base/numbers.h"
#include "import/modules.h"
#include "import/weights.h"
#include "lora/peft_config.h"
#include "lora/peft_experts.h"
#include "tensor/ops.h"

// Changes to the experts of one stacked tensor, until all are read.
typedef struct {
    const char *target;
    Change *experts;
} Stack;

typedef struct {
    const SourceFolder *folder;
    const cJSON *config;
    Checkpoint checkpoint;
    uint64_t head_size, expert_count;
    Adapter *adapter;
    struct {
        Stack *items;
        size_t count;
    } stacks;
} Reader;

static const char *const suffixes[] = {
    ".lora_A.weight",
    ".lora_B.weight",
    ".lora_B.bias",
    ".lora_embedding_A",
    ".lora_embedding_B",
    ".lora_magnitude_vector.weight",
    ".lora_magnitude_vector",
    ".base_layer.weight",
    ".base_layer.bias",
    ".weight",
    ".bias",
};

static const Tensor *either(const Reader *reader, const char *module, const char *suffix, const char *other_suffix) {
    const StoredTensor *stored = checkpoint_take(&reader->checkpoint, module, suffix);
    if (!stored && other_suffix)
        stored = checkpoint_take(&reader->checkpoint, module, other_suffix);
    return stored ? stored->data : NULL;
}

// PEFT keeps a factor as (outputs, rank) and (rank, inputs) for every kind of module, so an embedding's are transposed.
static bool read_factors(const Reader *reader, const char *module, const char *parameter, uint64_t experts,
                         Change *change) {
    const SourceFolder *folder = reader->folder;
    const Tensor *embedding_a = either(reader, module, ".lora_embedding_A", NULL),
                 *embedding_b = either(reader, module, ".lora_embedding_B", NULL);
    change->is_table = embedding_a != NULL;
    change->left = embedding_a ? tensor_transpose(folder->arena, embedding_a, folder->error)
                               : either(reader, module, ".lora_B.weight", NULL);
    change->right = embedding_b ? tensor_transpose(folder->arena, embedding_b, folder->error)
                                : either(reader, module, ".lora_A.weight", NULL);
    TRY((!embedding_a || change->left) && (!embedding_b || change->right));
    if (!change->left != !change->right)
        FAIL(folder->error, "only one of its two factors is there");
    const char *path = peft_config_lists(reader->config, "target_parameters", parameter) ? parameter : module;
    return !change->left ||
           peft_config_scale(folder, reader->config, path, tensor_columns(change->left) / experts, &change->scale);
}

static bool transform(const Reader *reader, const ModuleRule *rule, const Tensor **part) {
    return !*part ||
           (*part = module_transform(reader->folder->arena, rule, reader->head_size, *part, reader->folder->error));
}

static bool add_change(Reader *reader, ModuleMatch match, const char *suffix, Change change) {
    const SourceFolder *folder = reader->folder;
    if (!change.replacement && !change.left && !change.addend && !change.magnitudes)
        return true;
    TRY(change.target = arena_format(folder->arena, folder->error, "%s%s",
                                     module_name(match.rule->target, match.layer, 0).text, suffix));
    if (!match.is_expert) {
        TRY_APPEND(folder->arena, &reader->adapter->changes, folder->error, change);
        return true;
    }
    if (match.expert >= reader->expert_count)
        FAIL(folder->error, "the model has no such expert");
    size_t index = 0;
    while (index < reader->stacks.count && !text_equals(reader->stacks.items[index].target, change.target))
        index++;
    if (index == reader->stacks.count)
        TRY_APPEND(folder->arena, &reader->stacks, folder->error,
                   (Stack){change.target, ARENA_NEW(folder->arena, Change, reader->expert_count, folder->error)});
    TRY(reader->stacks.items[index].experts);
    reader->stacks.items[index].experts[match.expert] = change;
    return true;
}

static bool read_module(Reader *reader, const char *module) {
    const SourceFolder *folder = reader->folder;
    const ModuleMatch match = module_match(model_architecture(folder->model), module_name_within_model(module));
    if (!match.rule)
        FAIL(folder->error, "a model of the architecture '%s' has no such module", model_architecture(folder->model));
    const char *parameter = arena_format(folder->arena, folder->error, "%s.weight", module);
    Change weight = {.source_name = module,
                     .replacement = either(reader, module, ".base_layer.weight", ".weight"),
                     .magnitudes = either(reader, module, ".lora_magnitude_vector", ".lora_magnitude_vector.weight")};
    TRY(parameter && read_factors(reader, module, parameter, 1, &weight));
    Change bias = {.source_name = module,
                   .replacement = either(reader, module, ".base_layer.bias", ".bias"),
                   .addend = either(reader, module, ".lora_B.bias", NULL),
                   .scale = weight.scale};
    if (weight.left ? json_flag(reader->config, "use_dora", false) != (weight.magnitudes != NULL)
                    : weight.magnitudes || bias.addend)
        FAIL(folder->error, "its factors, its DoRA magnitudes and use_dora do not agree");
    TRY(transform(reader, match.rule, &weight.replacement) && transform(reader, match.rule, &bias.replacement) &&
        transform(reader, match.rule, &bias.addend));
    if (match.rule->transform == INTERLEAVED)
        TRY(transform(reader, match.rule, &weight.left) && transform(reader, match.rule, &weight.magnitudes));
    if (text_equals(match.rule->target, "token_embd"))
        reader->adapter->shares_embedding = !peft_config_lists(reader->config, "modules_to_save", module);
    return add_change(reader, match, ".weight", weight) && add_change(reader, match, ".bias", bias);
}

// PEFT wraps the experts module once for each parameter, so with both, gate_up_proj's factors lie one base_layer
// deeper.
static bool read_fused_experts(Reader *reader, const char *module) {
    static const char *const projections[] = {"gate_proj", "up_proj", "down_proj"};
    const SourceFolder *folder = reader->folder;
    const bool inner = text_ends_with(module, ".base_layer");
    const int length = (int)(strlen(module) - (inner ? strlen(".base_layer") : 0));
    const char *down_path = arena_format(folder->arena, folder->error, "%.*s.down_proj", length, module);
    const char *gate_up_path = arena_format(folder->arena, folder->error, "%.*s.gate_up_proj", length, module);
    TRY(down_path && gate_up_path);
    const bool down = !inner && peft_config_lists(reader->config, "target_parameters", down_path);
    if (!peft_config_lists(reader->config, "target_parameters", down ? down_path : gate_up_path))
        FAIL(folder->error, "target_parameters does not say which parameter it adapts");
    // Earlier versions, and those too old to state theirs, took an expert's outputs for its inputs.
    const bool transposed = strverscmp(json_string(reader->config, "peft_version"), "0.19.1") < 0;
    Change fused = {.source_name = module};
    TRY(read_factors(reader, module, down ? down_path : gate_up_path, max_u64(reader->expert_count, 1), &fused));
    for (size_t i = down ? 2 : 0; fused.left && i < (down ? 3 : 2); i++) {
        const char *name = arena_format(folder->arena, folder->error, "%.*s.0.%s", length, module, projections[i]);
        Change change = fused;
        const FusedLayout layout = {reader->expert_count, down ? 0 : i, down ? 1 : 2, transposed};
        TRY(name && experts_unfuse(folder->arena, layout, &change, folder->error));
        ModuleMatch match = module_match(model_architecture(folder->model), module_name_within_model(name));
        if (!match.rule)
            FAIL(folder->error, "the model has no such experts");
        match.is_expert = false;
        TRY(add_change(reader, match, ".weight", change));
    }
    return true;
}

static bool read_tensor(Reader *reader, const StoredTensor *stored) {
    const SourceFolder *folder = reader->folder;
    for (size_t i = 0; i < COUNT_OF(suffixes) && !stored->used; i++) {
        if (!text_ends_with(stored->name, suffixes[i]))
            continue;
        const char *module =
            arena_copy(folder->arena, stored->name, strlen(stored->name) - strlen(suffixes[i]), folder->error);
        TRY(module && (text_matches_any(module, "*.experts|*.experts.base_layer") ? read_fused_experts
                                                                                  : read_module)(reader, module));
        break;
    }
    if (!stored->used)
        FAIL(folder->error, "this kind of tensor is not supported");
    return true;
}

bool peft_adapter_read(const SourceFolder *folder, Adapter *adapter) {
    const Model *base = folder->model;
    const uint64_t width = model_number(base, "embedding_length", 0),
                   heads = max_u64(model_number(base, "attention.head_count", 1), 1);
    Reader reader = {folder, peft_config_read(folder),
                     .head_size = model_number(base, "attention.key_length", width / heads),
                     .expert_count = min_u64(model_number(base, "expert_count", 0), 1 << 16), .adapter = adapter};
    Checkpoint *checkpoint = &reader.checkpoint;
    TRY(reader.config && checkpoint_open(folder, "adapter_model", "adapter_model", checkpoint));
    adapter->alpha = (float)json_number(reader.config, "lora_alpha", 8);
    adapter->keeps_tie = json_flag(reader.config, "ensure_weight_tying", false);
    for (size_t i = 0; i < checkpoint->tensors.count; i++) {
        StoredTensor *stored = &checkpoint->tensors.items[i];
        stored->name += text_starts_with(stored->name, "base_model.model.") ? strlen("base_model.model.") : 0;
        if (!type_is_float(stored->data->type))
            FAIL(folder->error, "%s: %s is %s, not F32, F16 or BF16", folder->path, stored->name, stored->type_name);
    }
    TRY(checkpoint_index(folder, checkpoint));
    for (size_t i = 0; i < checkpoint->tensors.count; i++)
        if (!read_tensor(&reader, &checkpoint->tensors.items[i]))
            FAIL_WITHIN(folder->error, "%s: %s", folder->path, checkpoint->tensors.items[i].name);
    for (size_t i = 0; i < reader.stacks.count; i++) {
        Change stacked;
        if (!experts_stack(folder->arena, reader.stacks.items[i].experts, reader.expert_count, &stacked, folder->error))
            FAIL_WITHIN(folder->error, "%s", folder->path);
        TRY_APPEND(folder->arena, &adapter->changes, folder->error, stacked);
    }
    return true;
}

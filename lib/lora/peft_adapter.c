// Reads a PEFT folder, mapping its modules to the base model's tensors by the rules that convert models.
#include "lora/adapter.h"

#include "base/numbers.h"
#include "import/modules.h"
#include "import/transforms.h"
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
    Layout layout;
    uint64_t expert_count;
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
    return !*part || (*part = transform_apply(reader->folder->arena, rule->transform, &reader->layout, *part,
                                              reader->folder->error));
}

static bool add_change(Reader *reader, ModuleMatch match, const char *suffix, Change change) {
    const SourceFolder *folder = reader->folder;
    if (!change.replacement && !change.left && !change.addend && !change.magnitudes)
        return true;
    TRY(change.target = arena_format(folder->arena, folder->error, "%s%s",
                                     module_name(match.rule->target, match.layer, 0).text, suffix));
    change.merge_only = match.rule->merge_only;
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

static bool add_module(Reader *reader, ModuleMatch match, Change weight, Change bias) {
    const ModuleRule *rule = match.rule;
    if (rule->any_shape || rule->whole_name)
        FAIL(reader->folder->error, "changes to this kind of module are not supported");
    TRY(transform(reader, rule, &weight.replacement) && transform(reader, rule, &bias.replacement) &&
        transform(reader, rule, &bias.addend));
    TRY(!weight.left || transform_factors(reader->folder->arena, rule->transform, &reader->layout, &weight.left,
                                          &weight.right, &weight.magnitudes, reader->folder->error));
    return add_change(reader, match, ".weight", weight) && add_change(reader, match, ".bias", bias);
}

static bool read_module(Reader *reader, const char *module) {
    const SourceFolder *folder = reader->folder;
    const char *name = module_renumber_deepstack(folder, module_name_within_model(module));
    TRY(name);
    const ModuleMatch match = module_match(model_architecture(folder->model), name);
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
    if (text_equals(match.rule->target, "token_embd"))
        reader->adapter->shares_embedding = !peft_config_lists(reader->config, "modules_to_save", module);
    // One module can become several tensors, whose rules follow each other.
    for (ModuleMatch part = match; part.rule->source && text_equals(part.rule->source, match.rule->source); part.rule++)
        TRY(add_module(reader, part, weight, bias));
    return true;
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
    const Architecture *architecture = architecture_named(model_architecture(folder->model));
    const bool alternating = architecture && architecture->alternating_experts; // those are stored the other way round
    const bool transposed = !alternating && strverscmp(json_string(reader->config, "peft_version"), "0.19.1") < 0;
    Change fused = {.source_name = module};
    TRY(read_factors(reader, module, down ? down_path : gate_up_path, max_u64(reader->expert_count, 1), &fused));
    for (size_t i = down ? 2 : 0; fused.left && i < (down ? 3 : 2); i++) {
        const char *name = arena_format(folder->arena, folder->error, "%.*s.0.%s", length, module, projections[i]);
        Change change = fused;
        const FusedLayout layout = {reader->expert_count, down ? 0 : i, down ? 1 : 2, transposed, alternating};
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

// A multimodal model is two files, and each takes its own share of an adapter.
static bool read_tensors(Reader *reader) {
    const SourceFolder *folder = reader->folder;
    const bool projector = text_equals(model_architecture(folder->model), "clip");
    size_t elsewhere = 0;
    for (size_t i = 0; i < reader->checkpoint.tensors.count; i++) {
        const StoredTensor *stored = &reader->checkpoint.tensors.items[i];
        if (module_is_not_text(stored->name) != projector)
            elsewhere++;
        else if (!read_tensor(reader, stored))
            FAIL_WITHIN(folder->error, "%s: %s", folder->path, stored->name);
    }
    const char *other = projector ? "the text model" : "the vision or audio tower";
    if (elsewhere && elsewhere == reader->checkpoint.tensors.count)
        FAIL(folder->error, "%s: it changes only %s, which is another file", folder->path, other);
    return !elsewhere || notes_add(folder->notes, projector ? NOTE_INFO : NOTE_WARNING, folder->error,
                                   "%s also changes %s; merge it into that file too", folder->path, other);
}

bool peft_adapter_read(const SourceFolder *folder, Adapter *adapter) {
    const Model *base = folder->model;
    Reader reader = {folder, peft_config_read(folder), .layout = layout_of(base),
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
    TRY(read_tensors(&reader));
    for (size_t i = 0; i < reader.stacks.count; i++) {
        Change stacked;
        if (!experts_stack(folder->arena, reader.stacks.items[i].experts, reader.expert_count, &stacked, folder->error))
            FAIL_WITHIN(folder->error, "%s", folder->path);
        TRY_APPEND(folder->arena, &adapter->changes, folder->error, stacked);
    }
    return true;
}

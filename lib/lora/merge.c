// Merges adapters into a model.
#include "lora/merge.h"

#include "import/modules.h"
#include "lora/adapter.h"
#include "tensor/ops.h"
#include "tensor/scan.h"
#include "tokenizer/vocabulary.h"

#include <inttypes.h>

typedef struct {
    Arena *arena;
    Model *model;
    Isa isa;
    Notes *notes;
    Error *error;
} Merger;

static const Patch each = {1, 1};

static const Tensor *add_scaled(const Merger *merger, const Tensor *input, const Tensor *addend, float scale) {
    return tensor_combine(merger->arena, input, ADD,
                          tensor_with_number(merger->arena, addend, MULTIPLY, scale, merger->error), each,
                          merger->error);
}

static const Tensor *add_linear_parts(const Merger *merger, const Tensor *input, const Change *change, float scale) {
    if (change->left)
        input =
            tensor_add_product(merger->arena, input, change->left, change->right, scale * change->scale, merger->error);
    return change->addend ? add_scaled(merger, input, change->addend, scale * change->scale) : input;
}

static const Tensor *rescale(const Merger *merger, const Tensor *input, const Change *change) {
    const bool by_column = change->is_table;
    const Tensor *norms = (by_column ? tensor_column_norms : tensor_row_norms)(merger->arena, input, merger->error);
    TRY(norms);
    const Tensor *magnitudes = tensor_reshape(merger->arena, change->magnitudes, norms->shape, merger->error);
    const Tensor *factors = tensor_combine(merger->arena, magnitudes, DIVIDE, norms, each, merger->error);
    return factors ? tensor_combine(merger->arena, input, MULTIPLY, factors, by_column ? (Patch){0, 1} : (Patch){1, 0},
                                    merger->error)
                   : NULL;
}

// New tokens make a table longer. There is no difference to scale then, so it becomes the base of all that follows.
static bool resize(const Merger *merger, ModelTensor *tensor, const Change *change, float scale) {
    const bool is_table = text_equals(tensor->name, EMBEDDING_TENSOR) || text_equals(tensor->name, OUTPUT_TENSOR);
    if (!is_table || change->replacement->shape.rank != 2 ||
        tensor_columns(change->replacement) != tensor_columns(tensor->data))
        FAIL(merger->error, "its shape is %s, and the model's is %s", shape_text(&change->replacement->shape).text,
             shape_text(&tensor->data->shape).text);
    if (scale != 1 || tensor->data != tensor->unmerged)
        FAIL(merger->error, "an adapter that changes the number of tokens must come first, with a scale of 1");
    tensor->data = tensor->unmerged = change->replacement;
    return true;
}

static bool apply_change(const Merger *merger, ModelTensor *tensor, const Change *change, float scale) {
    tensor->unmerged = tensor->unmerged ? tensor->unmerged : tensor->data;
    if (change->replacement && !shape_equals(&change->replacement->shape, &tensor->data->shape))
        TRY(resize(merger, tensor, change, scale));
    if (!change->replacement && !change->magnitudes)
        return (tensor->data = add_linear_parts(merger, tensor->data, change, scale)) != NULL;
    const Tensor *alone =
        add_linear_parts(merger, change->replacement ? change->replacement : tensor->unmerged, change, 1);
    TRY(alone && (!change->magnitudes || (alone = rescale(merger, alone, change))));
    if (scale == 1 && tensor->data == tensor->unmerged)
        tensor->data = tensor_decode(merger->arena, alone, merger->error);
    else
        tensor->data =
            add_scaled(merger, tensor->data,
                       tensor_combine(merger->arena, alone, SUBTRACT, tensor->unmerged, each, merger->error), scale);
    return tensor->data != NULL;
}

static ModelTensor *find_tensor(const Model *model, const char *name) {
    for (size_t i = 0; i < model->tensors.count; i++)
        if (text_equals(model->tensors.items[i].name, name))
            return &model->tensors.items[i];
    return NULL;
}

static bool only_replaces(const Change *change) { return change && change->replacement && !change->left; }

// A tied model stays tied where the adapter does the same to both sides. Its change to the output layer is then
// dropped.
static bool settle_tie(const Merger *merger, Adapter *adapter) {
    Model *model = merger->model;
    const ModelTensor *table = find_tensor(model, EMBEDDING_TENSOR);
    Change *input = adapter_find(adapter, EMBEDDING_TENSOR), *output = adapter_find(adapter, OUTPUT_TENSOR);
    const Architecture *architecture = architecture_named(model_architecture(model));
    const bool is_encoder = architecture && !module_match(architecture->name, "lm_head").rule;
    if (!table || is_encoder || find_tensor(model, OUTPUT_TENSOR) || (!input && !output))
        return true;
    bool same = input &&
                (output ? adapter->keeps_tie && !input->magnitudes : adapter->shares_embedding && only_replaces(input));
    if (!same && only_replaces(input) && only_replaces(output))
        TRY(tensor_values_equal(merger->arena, input->replacement, output->replacement, merger->isa, &same,
                                merger->error));
    if (same) {
        if (output)
            *output = adapter->changes.items[--adapter->changes.count];
        return true;
    }
    if (architecture && architecture->always_tied)
        FAIL(merger->error,
             "%s: changes the embedding and the output layer differently, and llama.cpp always ties them in this "
             "architecture",
             adapter->path);
    if (input && input->replacement && adapter->shares_embedding && !output)
        TRY_APPEND(merger->arena, &adapter->changes, merger->error,
                   (Change){OUTPUT_TENSOR, input->source_name, input->replacement});
    ModelTensor untied = *table;
    untied.name = untied.source_name = OUTPUT_TENSOR;
    TRY_APPEND(merger->arena, &model->tensors, merger->error, untied);
    return notes_add(merger->notes, NOTE_INFO, merger->error,
                     "%s changes the embedding and the output layer differently, so they are untied", adapter->path);
}

// An adapter that brings its own embedding may have given new tokens to its rows.
static bool take_tokenizer(const Merger *merger, const Adapter *adapter, uint64_t old_rows) {
    Model *model = merger->model;
    const uint64_t rows = tensor_rows(find_tensor(model, EMBEDDING_TENSOR)->data);
    const SourceFolder folder = {merger->arena, adapter->path, model, merger->notes, merger->error};
    if (!source_has(&folder, "tokenizer.json") && !source_has(&folder, "tokenizer.model")) {
        if (rows != old_rows)
            FAIL(merger->error,
                 "%s: has %" PRIu64 " tokens instead of %" PRIu64 "; save its tokenizer in the same folder",
                 adapter->path, rows, old_rows);
        return true;
    }
    const MetadataEntry *size = model_setting(model, "vocab_size");
    TRY(!size || metadata_set_number(merger->arena, &model->metadata, size->key, VALUE_U32, rows, merger->error));
    return vocabulary_write(&folder, NULL, rows, metadata_string(&model->metadata, "tokenizer.ggml.pre", NULL)) &&
           notes_add(merger->notes, NOTE_INFO, merger->error, "%s has its own embedding, so its tokenizer is used",
                     adapter->path);
}

static bool merge_adapter(const Merger *merger, AdapterUse use) {
    Model *model = merger->model;
    Adapter adapter;
    NameIndex names;
    TRY(adapter_open(merger->arena, use.path, model, merger->isa, &adapter, merger->notes, merger->error));
    TRY(settle_tie(merger, &adapter) && model_index_tensors(merger->arena, model, &names, merger->error));
    uint64_t old_rows = 0;
    for (const Change *change = adapter.changes.items; change < adapter.changes.items + adapter.changes.count;
         change++) {
        ModelTensor *tensor = (ModelTensor *)name_index_find(&names, change->target);
        if (!tensor)
            FAIL(merger->error, "%s: %s: the model has no tensor %s", use.path, change->source_name, change->target);
        if (change->replacement && text_equals(change->target, EMBEDDING_TENSOR))
            old_rows = tensor_rows(tensor->data);
        if (!apply_change(merger, tensor, change, use.scale))
            FAIL_WITHIN(merger->error, "%s: %s", use.path, change->source_name);
    }
    const ModelTensor *table = name_index_find(&names, EMBEDDING_TENSOR),
                      *output = name_index_find(&names, OUTPUT_TENSOR);
    if (table && output && (old_rows || output->unmerged) && tensor_rows(output->data) != tensor_rows(table->data))
        FAIL(merger->error, "%s: changes the number of tokens in only one of the embedding and the output layer",
             use.path);
    return !old_rows || take_tokenizer(merger, &adapter, old_rows);
}

bool model_merge_adapters(Arena *arena, Model *model, const AdapterUse *uses, size_t count, Isa isa, Notes *notes,
                          Error *error) {
    model->imported |= count > 0;
    for (size_t i = 0; i < count; i++)
        TRY(merge_adapter(&(Merger){arena, model, isa, notes, error}, uses[i]));
    return true;
}

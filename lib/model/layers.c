// Orders and prunes the layers of a model.
#include "model/layers.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

int64_t layer_of(const char *name, const char **rest) {
    char *end = NULL;
    const bool numbered = text_starts_with(name, "blk.") && isdigit((unsigned char)name[4]);
    const int64_t layer = numbered ? strtoll(name + 4, &end, 10) : NO_LAYER;
    const bool in_layer = numbered && *end == '.';
    if (rest)
        *rest = in_layer ? end + 1 : name;
    return in_layer ? layer : NO_LAYER;
}

int compare_by_layer(const void *model_tensor_a, const void *model_tensor_b) {
    const char *a = ((const ModelTensor *)model_tensor_a)->name, *b = ((const ModelTensor *)model_tensor_b)->name;
    const int64_t layer_a = layer_of(a, NULL), layer_b = layer_of(b, NULL);
    if (layer_a != layer_b)
        return layer_a < layer_b ? -1 : 1;
    return strcmp(a, b);
}

typedef struct {
    uint64_t old_count, new_count;
    int64_t *new_numbers; // NO_LAYER for those that go
} Pruning;

static bool prune_tensors(Arena *arena, Model *model, const Pruning *pruning, Error *error) {
    size_t kept = 0;
    for (size_t i = 0; i < model->tensors.count; i++) {
        ModelTensor tensor = model->tensors.items[i];
        const char *rest = NULL;
        const int64_t layer = layer_of(tensor.name, &rest);
        if (layer >= (int64_t)pruning->old_count)
            FAIL(error, "cannot prune: tensor %s lies past the model's %" PRIu64 " layers", tensor.name,
                 pruning->old_count);
        if (layer != NO_LAYER && pruning->new_numbers[layer] == NO_LAYER)
            continue;
        if (layer != NO_LAYER)
            TRY(tensor.name = arena_format(arena, error, "blk.%" PRId64 ".%s", pruning->new_numbers[layer], rest));
        model->tensors.items[kept++] = tensor;
    }
    model->tensors.count = kept;
    return true;
}

// llama.cpp refuses a per-layer setting whose length is not the layer count.
static bool prune_settings(Arena *arena, Model *model, const Pruning *pruning, Error *error) {
    const char *prefix = arena_format(arena, error, "%s.", model_architecture(model));
    TRY(prefix);
    for (size_t i = 0; i < model->metadata.count; i++) {
        const char *key = model->metadata.items[i].key;
        Value *array = &model->metadata.items[i].value;
        const size_t size = value_traits(array->element_type)->size;
        if (array->count != pruning->old_count || !size || !text_starts_with(key, prefix) ||
            text_ends_with(key, ".dimension_sections"))
            continue;
        char *kept = arena_allocate(arena, pruning->new_count, size, error);
        TRY(kept);
        for (uint64_t layer = 0; layer < pruning->old_count; layer++)
            if (pruning->new_numbers[layer] != NO_LAYER)
                memcpy(kept + (size_t)pruning->new_numbers[layer] * size, array->bytes + layer * size, size);
        *array = (Value){VALUE_ARRAY, array->element_type, pruning->new_count, kept, pruning->new_count * size};
    }
    return true;
}

bool model_prune_layers(Arena *arena, Model *model, const uint64_t *layers, size_t count, Error *error) {
    const MetadataEntry *setting = model_setting(model, "block_count");
    Pruning pruning = {0};
    if (!setting || !value_to_unsigned(setting->value, &pruning.old_count) || pruning.old_count > model->tensors.count)
        FAIL(error, "cannot prune: the model has no usable block_count");
    TRY(pruning.new_numbers = ARENA_NEW(arena, int64_t, pruning.old_count, error));
    for (size_t i = 0; i < count; i++) {
        if (layers[i] >= pruning.old_count)
            FAIL_USAGE(error, "cannot prune layer %" PRIu64 ": the model has %" PRIu64 ", numbered from 0", layers[i],
                       pruning.old_count);
        pruning.new_numbers[layers[i]] = NO_LAYER;
    }
    for (uint64_t layer = 0; layer < pruning.old_count; layer++)
        if (pruning.new_numbers[layer] != NO_LAYER)
            pruning.new_numbers[layer] = (int64_t)pruning.new_count++;
    if (!pruning.new_count)
        FAIL_USAGE(error, "cannot prune every layer");
    return prune_tensors(arena, model, &pruning, error) && prune_settings(arena, model, &pruning, error) &&
           metadata_set_number(arena, &model->metadata, setting->key, setting->value.type, pruning.new_count, error);
}

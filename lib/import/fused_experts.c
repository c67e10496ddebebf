// Cuts one expert's matrix out of a fused tensor.
#include "import/fused_experts.h"

#include "import/modules.h"
#include "tensor/ops.h"

#include <stdio.h>

static ModuleName fused_name(const char *module) {
    const char *number = strstr(module, ".experts.");
    ModuleName name = {""};
    if (number)
        snprintf(name.text, sizeof name.text, "%.*s.experts.%s", (int)(number - module), module,
                 text_ends_with(module, ".down_proj") ? "down_proj" : "gate_up_proj");
    return name;
}

// Floats, or MXFP4.
static bool take_all(const WeightReader *reader, const char *name, ModelTensor *all) {
    const StoredTensor *stored = checkpoint_take(reader->checkpoint, name, "");
    const StoredTensor *codes = checkpoint_take(reader->checkpoint, name, "_blocks"),
                       *scales = checkpoint_take(reader->checkpoint, name, "_scales");
    if (stored)
        *all = (ModelTensor){.data = stored->data, .file = stored->file};
    if (stored || !codes || !scales)
        return true;
    *all = (ModelTensor){.data = tensor_repack_mxfp4(reader->arena, codes->data, scales->data, reader->error),
                         .file = codes->file};
    if (!all->data)
        FAIL_WITHIN(reader->error, "%s: %s", codes->file->path, name);
    return true;
}

bool fused_expert_take(FusedExperts experts, const char *module, uint64_t expert, Shape shape, ModelTensor *found) {
    Arena *arena = experts.reader->arena;
    Error *error = experts.reader->error;
    const ModuleName name = fused_name(module);
    ModelTensor all = {0};
    TRY(!*name.text || take_all(experts.reader, name.text, &all));
    if (!all.data)
        return true;
    const uint64_t columns = shape_columns(&shape), rows = shape_rows(&shape),
                   parts = text_ends_with(module, ".down_proj") ? 1 : 2;
    const Shape upright = {3, {columns, parts * rows, experts.count}},
                flipped = {3, {parts * rows, columns, experts.count}};
    // Qwen3-VL's first checkpoints were transposed too, which only their shape tells.
    const bool transposed =
        experts.alternating ? type_is_float(all.data->type) : !shape_equals(&all.data->shape, &upright);
    if (!shape_equals(&all.data->shape, transposed ? &flipped : &upright))
        FAIL(error, "%s: tensor %s has the shape %s, and config.json makes it %s (row length first)", all.file->path,
             name.text, shape_text(&all.data->shape).text,
             shape_text(experts.alternating && transposed ? &flipped : &upright).text);
    const uint64_t height = all.data->shape.sizes[1];
    const uint32_t part = text_ends_with(module, ".up_proj");
    const Tensor *own = tensor_slice_rows(arena, all.data, expert * height, height, error);
    own = transposed ? tensor_transpose(arena, own, error) : own;
    found->data = experts.alternating && parts > 1 ? tensor_every_other_row(arena, own, part, error)
                                                   : tensor_slice_rows(arena, own, part * rows, rows, error);
    found->file = all.file;
    return found->data != NULL;
}

bool fused_bias_take(FusedExperts experts, const char *module, ModelTensor *found) {
    const WeightReader *reader = experts.reader;
    const StoredTensor *stored = checkpoint_take(reader->checkpoint, fused_name(module).text, "_bias");
    if (!stored)
        return true;
    *found = (ModelTensor){.data = stored->data, .file = stored->file};
    if (text_ends_with(module, ".down_proj"))
        return true;
    const Tensor *values =
        tensor_reshape(reader->arena, stored->data, (Shape){2, {1, tensor_weights(stored->data)}}, reader->error);
    found->data = tensor_reshape(
        reader->arena, tensor_every_other_row(reader->arena, values, text_ends_with(module, ".up_proj"), reader->error),
        (Shape){2, {tensor_columns(stored->data) / 2, tensor_rows(stored->data)}}, reader->error);
    return found->data != NULL;
}

// Brings PEFT's two ways of adapting experts into the stacked form.
#include "lora/peft_experts.h"

#include "tensor/ops.h"

#include <inttypes.h>

bool experts_stack(Arena *arena, const Change *experts, uint64_t count, Change *stacked, Error *error) {
    const Change *model = experts;
    while (!model->target)
        model++;
    const Tensor **parts = ARENA_NEW(arena, const Tensor *, 3 * count, error), **lefts = parts,
                 **rights = parts + count, **magnitudes = parts + 2 * count;
    TRY(parts);
    for (uint64_t i = 0; i < count; i++) {
        const Change *expert = experts[i].target ? &experts[i] : model;
        if (!expert->left || !expert->right || expert->replacement || expert->addend ||
            !shape_equals(&expert->left->shape, &model->left->shape) || !experts[i].magnitudes != !model->magnitudes)
            FAIL(error,
                 "%s: the experts of a layer must each have two factors of one rank, and with DoRA all must be adapted",
                 expert->source_name);
        TRY(lefts[i] = tensor_with_number(arena, expert->left, MULTIPLY, experts[i].target ? expert->scale : 0, error));
        rights[i] = expert->right;
        magnitudes[i] = expert->magnitudes;
    }
    *stacked = (Change){model->target, model->source_name, .scale = 1};
    return (stacked->left = tensor_stack(arena, lefts, count, error)) &&
           (stacked->right = tensor_stack(arena, rights, count, error)) &&
           (!model->magnitudes || (stacked->magnitudes = tensor_join_rows(arena, magnitudes, count, error)));
}

// A has each expert's rows together. B has the experts innermost.
bool experts_unfuse(Arena *arena, FusedLayout layout, Change *change, Error *error) {
    const uint64_t count = layout.experts, b_rows = tensor_rows(change->left),
                   rank = count ? tensor_columns(change->left) / count : 0;
    const uint64_t outputs = layout.transposed ? tensor_columns(change->right) : b_rows, rows = outputs / layout.parts;
    if (!rank || rank * count != tensor_rows(change->right) || rows * layout.parts != outputs)
        FAIL(error, "%s: its factors are not those of %" PRIu64 " experts", change->source_name, count);
    const Tensor *by_expert =
        tensor_transpose(arena, tensor_reshape(arena, change->left, (Shape){2, {count, b_rows * rank}}, error), error);
    const Tensor *all_b = tensor_reshape(arena, by_expert, (Shape){2, {rank, count * b_rows}}, error);
    const Tensor **lefts = ARENA_NEW(arena, const Tensor *, 2 * count, error);
    TRY(all_b && lefts);
    const Tensor **rights = lefts + count;
    for (uint64_t expert = 0; expert < count; expert++) {
        const Tensor *a = tensor_slice_rows(arena, change->right, expert * rank, rank, error);
        const Tensor *b = tensor_slice_rows(arena, all_b, expert * b_rows, b_rows, error);
        const Tensor *both = layout.transposed ? tensor_transpose(arena, a, error) : b;
        TRY(lefts[expert] = layout.alternating && layout.parts > 1
                                ? tensor_every_other_row(arena, both, (uint32_t)layout.part, error)
                                : tensor_slice_rows(arena, both, layout.part * rows, rows, error));
        TRY(rights[expert] = layout.transposed ? tensor_transpose(arena, b, error) : a);
    }
    return (change->left = tensor_stack(arena, lefts, count, error)) &&
           (change->right = tensor_stack(arena, rights, count, error));
}

// Sorts the tensors that lie on a grid by what becomes of it.
#include "recipe/grid_notes.h"

static bool note_lost(Tally lost, TensorType keeper, const char *output, Notes *notes, Error *error) {
    if (!lost.count)
        return true;
    const char *remark = arena_format(notes->arena, error,
                                      "the weights lie on a grid, which %s rounds again; the type %s would keep it, in",
                                      output, type_name(keeper));
    return remark && notes_add_tally(notes, NOTE_INFO, lost, remark, error);
}

bool grid_notes_add(const Model *model, const Decision *decisions, const TensorGrid *grids, const char *output,
                    Notes *notes, Error *error) {
    Tally kept = {0};
    Tally lost[TYPE_COUNT] = {0}; // by the smallest type that would keep them
    for (size_t i = 0; i < model->tensors.count; i++) {
        const ModelTensor *tensor = &model->tensors.items[i];
        if (!type_is_quantized(tensor->data->type) || type_is_quantized(decisions[i].source_type))
            continue; // nothing is rounded, or the grid is no news

        TensorType keeper = TYPE_F32;
        if (grid_is_kept(&grids[i], tensor->data->type))
            tally_add(&kept, tensor->name);
        else if (grid_smallest_type(&grids[i], &keeper))
            tally_add(&lost[keeper], tensor->name);
    }

    const char *remark = arena_format(notes->arena, error, "the weights lie on a grid, which %s keeps, in", output);
    TRY(remark && notes_add_tally(notes, NOTE_INFO, kept, remark, error));
    for (TensorType type = 0; type < TYPE_COUNT; type++)
        TRY(note_lost(lost[type], type, output, notes, error));
    return true;
}

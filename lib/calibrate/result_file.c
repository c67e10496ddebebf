// Lays out and reads the file of calibrated tensors.
#include "calibrate/result_file.h"

#include "stream/ops.h"

enum { TENSOR_ALIGNMENT = 64 };

#define VECTORS_WITHOUT_GRADIENT "rope_*|*attn_sinks*"

bool calibration_quantizes(const Network *network, const Model *target, const Sensitivity *sensitivity, size_t tensor) {
    const Tensor *data = target->tensors.items[tensor].data;
    if (tensor_is_encoded_exactly(data)) // error feedback would move its weights off their grid
        return false;
    return sensitivity_covers(sensitivity, tensor) && type_is_quantized(data->type) &&
           data->type != network_tensor(network, tensor)->data->type;
}

static bool is_trainable_vector(const Network *network, const Model *target, size_t index) {
    const ModelTensor *tensor = &target->tensors.items[index];
    return tensor->data->type == TYPE_F32 && tensor_rows(tensor->data) == 1 && network->tensor_uses[index].read &&
           !text_matches_any(tensor->name, VECTORS_WITHOUT_GRADIENT);
}

bool calibrated_lay_out(Arena *arena, const Network *network, const Model *target, const Sensitivity *sensitivity,
                        bool vectors, Calibrated *result, Error *error) {
    *result = (Calibrated){.target = target, .size = CHECKPOINT_BYTES};
    TRY(result->offsets = ARENA_NEW(arena, uint64_t, target->tensors.count, error));

    for (size_t i = 0; i < target->tensors.count; i++) {
        const bool is_tuned = vectors && is_trainable_vector(network, target, i);
        if (!is_tuned && !calibration_quantizes(network, target, sensitivity, i))
            continue;
        result->offsets[i] = result->size;
        result->size += round_up(tensor_bytes(target->tensors.items[i].data), TENSOR_ALIGNMENT);
    }
    return true;
}

const Tensor *calibrated_tensor(Arena *arena, const Calibrated *result, size_t tensor, Error *error) {
    const Tensor *data = result->target->tensors.items[tensor].data;
    if (!calibrated_holds(result, tensor))
        return data;
    return tensor_from_file(arena, &result->file->input, result->offsets[tensor], data->type, data->shape, error);
}

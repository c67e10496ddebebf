// Lays out and reads the file of sensitivities.
#include "calibrate/sensitivity.h"

#include "model/roles.h"

// In a layer, this input Hessian only ranks types. Wider blocks would cost more time and space than they gain.
enum { INPUT_BLOCK = 256 };

static uint64_t reserve_floats(Sensitivity *sensitivity, size_t count) {
    const uint64_t offset = sensitivity->size;
    sensitivity->size += count * sizeof(float);
    return offset;
}

static MatrixSensitivity lay_out_matrix(Sensitivity *sensitivity, const Network *network, size_t tensor,
                                        bool in_layer) {
    const Tensor *data = network_tensor(network, tensor)->data;
    const TensorUse *use = &network->tensor_uses[tensor];
    MatrixSensitivity matrix = {
        .columns = tensor_columns(data), .rows = shape_size(&data->shape, 1), .experts = shape_size(&data->shape, 2)};
    const bool is_dense = matrix.experts == 1;
    if (is_dense && in_layer) {
        matrix.inputs = block_diagonal(matrix.columns, INPUT_BLOCK);
        matrix.derives_outputs = sensitivity->has_output_hessians && use->is_up;
        if (sensitivity->has_output_hessians && !use->is_hidden)
            matrix.outputs = block_diagonal(matrix.rows, use->ends_branch ? RESIDUAL_OUTPUT_BLOCK : OUTPUT_BLOCK);
    } else if (is_dense) {
        matrix.inputs = block_diagonal(matrix.columns, matrix.columns);
    }

    matrix.hessians = reserve_floats(sensitivity, hessian_floats(&matrix));
    matrix.token_weights = reserve_floats(sensitivity, is_dense ? chunks_tokens(sensitivity->chunks) : 0);
    matrix.importance = reserve_floats(sensitivity, matrix.columns);
    return matrix;
}

bool sensitivity_lay_out(Arena *arena, const Network *network, Chunks chunks, Method method, Sensitivity *sensitivity,
                         Error *error) {
    const size_t count = network->model.tensors.count;
    *sensitivity = (Sensitivity){.chunks = chunks,
                                 .has_output_hessians = method.feeds_rows,
                                 .size = CHECKPOINT_BYTES,
                                 .matrices = ARENA_NEW(arena, MatrixSensitivity, count, error)};
    TRY(sensitivity->matrices);

    for (size_t i = 0; i < count; i++) {
        const ModelTensor *tensor = network_tensor(network, i);
        const bool in_layer = i != network->embedding && i != network->output;
        if (reason_to_keep(tensor, true) || (in_layer && !network->tensor_uses[i].multiplied))
            continue;
        sensitivity->matrices[i] = lay_out_matrix(sensitivity, network, i, in_layer);
    }
    return true;
}

float *sensitivity_read(Arena *arena, const Sensitivity *sensitivity, uint64_t offset, size_t count, Error *error) {
    float *values = ARENA_NEW(arena, float, count, error);
    TRY(values);
    TRY(work_read(sensitivity->file, offset, values, count * sizeof(float), error));
    return values;
}

// The first token is the attention sink, whose keys and values every other token reads. It counts by how much the
// predictions depend on the matrices' outputs there. Weighing the other tokens in that way fits the text too closely.
#include "calibrate/sink_weight.h"

#include <math.h>

// Beyond this, the other tokens would be lost in rounding.
#define MOST_SINK_WEIGHT 1000.0

float *root_token_weights(Arena *arena, const Calibration *calibration, const size_t *tensors, size_t count,
                          Error *error) {
    const Sensitivity *sensitivity = calibration->sensitivity;
    const size_t length = calibration->chunks.length, measured = chunks_tokens(sensitivity->chunks);
    double of_sinks = 0, of_others = 0;
    for (size_t member = 0; member < count; member++) {
        const MatrixSensitivity *matrix = &sensitivity->matrices[tensors[member]];
        const float *squared_gradients = sensitivity_read(arena, sensitivity, matrix->token_weights, measured, error);
        TRY(squared_gradients);
        for (size_t i = 0; i < measured; i++) {
            if (i % length)
                of_others += squared_gradients[i] / (double)(length - 1);
            else
                of_sinks += squared_gradients[i];
        }
    }

    float *roots = ARENA_NEW(arena, float, length, error);
    TRY(roots);
    for (size_t i = 0; i < length; i++)
        roots[i] = 1;
    if (of_others > 0)
        roots[0] = (float)sqrt(fmin(of_sinks / of_others, MOST_SINK_WEIGHT));
    return roots;
}

// How much the first token of a chunk counts in a Hessian, where each other token counts 1.
#pragma once

#include "calibrate/calibration.h"

// For the input that these matrices share. Gives the root of each weight in a chunk.
float *root_token_weights(Arena *arena, const Calibration *calibration, const size_t *tensors, size_t count,
                          Error *error);

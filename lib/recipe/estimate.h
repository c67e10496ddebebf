// Guesses importance without calibration.
#pragma once

#include "base/name_index.h"
#include "model/model.h"

// A norm scales the input of the layer after it column by column. For the attention projections and the output layer
// that predicts the measured importance well enough to lower the error; for feed-forward layers it does not.
// `names` indexes the model's tensors. The estimate is NULL where there is none.
bool estimate_importance(Arena *arena, const NameIndex *names, const ModelTensor *tensor, const Tensor **estimate,
                         Error *error);

// An estimate's values average about 1. This gives the mean square of the activations that they stand for.
bool estimate_mean_square(const Tensor *estimate, double *mean, Worker *worker);

// Draws tokens from a model's predictions.
#pragma once

#include "engine/rows.h"

#include <stdint.h>

// SplitMix64. Each sequence has its own, so its text does not depend on those that run beside it.
typedef struct {
    uint64_t state;
} Random;

uint64_t random_next(Random *random);
// From 0 up to 1.
double random_fraction(Random *random);

// Draws from softmax(logits), with nothing cut off: the unlikely tokens are what makes the text broad. `room` holds
// `count` floats. Gives -1 if the logits are not finite.
int32_t sample_token(const RowKernels *kernels, const float *logits, size_t count, float *room, Random *random);

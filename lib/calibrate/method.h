// Which parts of the method each effort uses.
#pragma once

#include "engine/precision.h"
#include "quants/quants.h"

typedef struct {
    size_t chunks_per_measured; // sensitivities come from one chunk in this many
    Precision precision;        // of the model's products, but for the logits
    bool feeds_rows;            // error feedback through G
    // The quantized model runs beside the original, and each matrix makes up for the errors before it. Otherwise the
    // original runs alone, and one pass gives all the Hessians of a step, for any number of outputs.
    bool corrects;
} Method;

static inline Method method_of(Effort effort) {
    static const Method methods[] = {
        [EFFORT_FAST] = {.chunks_per_measured = 16, .precision = PRECISION_INT8},
        [EFFORT_NORMAL] = {.chunks_per_measured = 4, .precision = PRECISION_INT8, .feeds_rows = true},
        [EFFORT_THOROUGH] = {.chunks_per_measured = 1,
                             .precision = PRECISION_INT16,
                             .feeds_rows = true,
                             .corrects = true},
    };
    return methods[effort];
}

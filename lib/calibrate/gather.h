// Gathers activation totals while a network runs.
#pragma once

#include "calibrate/activations.h"
#include "network/batch.h"

typedef struct {
    Arena *arena;
    ActivationTotals *totals;
    double *counts[MAX_USES]; // of the current slice's uses
} Gatherer;

// Runs the batch and adds each weight matrix's inputs to the totals, the output layer's too.
bool gather_batch(Gatherer *gatherer, Batch *batch, Chunks chunks, Error *error);

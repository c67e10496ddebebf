// How long work is run, reported and cancelled.
#pragma once

#include "simd/isa.h"

#include <ggufkit/base.h>

typedef struct {
    Isa isa;
    int threads;
    // Optional. Called on the calling thread with amounts of work; returning false cancels the work.
    bool (*report)(void *context, uint64_t done, uint64_t total);
    void *context;
} Execution;

bool execution_from_options(const gk_options *options, Execution *execution, Error *error);

typedef struct {
    const Execution *execution;
    _Atomic uint64_t done;
    uint64_t total;
    uint64_t per_unit; // if set, this much counts as one in reports
} Progress;

// Any thread may add what it has done. Fails if the caller wants to cancel.
bool progress_add(Progress *progress, uint64_t amount, Error *error);

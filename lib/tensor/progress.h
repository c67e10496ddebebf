// How long work is run, reported and cancelled.
#pragma once

#include "simd/isa.h"

#include <stdint.h>

typedef struct {
    Isa isa;
    int threads;
    // Optional. Called on the calling thread with bytes of tensor data; returning false cancels the work.
    bool (*report)(void *context, uint64_t done, uint64_t total);
    void *context;
} Execution;

typedef struct {
    const Execution *execution;
    _Atomic uint64_t done;
    uint64_t total;
} Progress;

// Any thread may add what it has done. Fails if the caller wants to cancel.
bool progress_add(Progress *progress, uint64_t bytes, Error *error);

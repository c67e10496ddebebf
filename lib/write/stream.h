// Streams tiles through the tensors' graphs to their places in open files.
#pragma once

#include "base/output_file.h"
#include "write/plan.h"

enum { MAX_OUTPUTS = 48 };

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

// Fails if the caller wants to cancel.
bool progress_report(Progress *progress, Error *error);

typedef struct {
    const Model *model;
    const Shard *shard;
    const OutputFile *file;
} StreamTarget;

// Writes tensors `first` to `end - 1` of each target. The targets' models differ only in their tensors' types.
bool stream_tensors(const StreamTarget *targets, size_t target_count, size_t first, size_t end, Progress *progress,
                    Error *error);

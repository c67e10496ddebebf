// An importance matrix: for each weight tensor, how strongly calibration text drove each column.
#pragma once

#include "base/name_index.h"
#include "base/text.h"
#include "tensor/tensor.h"

typedef struct {
    const char *name;
    // F32 sums of squares, the experts one after another. Only their ratios within a row matter, so the counts that
    // they were summed over are not needed: an expert that was never used has all zeros.
    const Tensor *sums;
    bool excluded; // by the user's filters
} ImatrixEntry;

typedef struct {
    const char *path, *dataset;
    uint64_t chunk_count;
    struct {
        ImatrixEntry *items;
        size_t count;
    } entries;
    NameIndex index;
} Imatrix;

// Reads the GGUF form or the older .dat form, either of them plain or compressed with gzip.
bool imatrix_open(Arena *arena, const char *path, Imatrix *imatrix, Error *error);

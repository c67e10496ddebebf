// Attention's two products for one query, straight from a KV cache in BF16. Packing it for a GEMM would take longer.
#pragma once

#include "simd/isa.h"

#include <stddef.h>
#include <stdint.h>

enum { MOST_CACHE_COLUMNS = 512 };

typedef struct {
    const uint16_t *values;
    size_t rows, columns, stride; // the columns are even
} CacheRows;

typedef struct {
    // out[row] = the row's product with `query`. Meanwhile it fetches `upcoming`, which has as many rows.
    void (*dot_rows)(CacheRows keys, const float *query, CacheRows upcoming, float *out);
    // out = the sum of weights[row] * the row
    void (*mix_rows)(CacheRows values, const float *weights, float *out);
} CacheKernels;

const CacheKernels *cache_kernels_for(Isa isa);

// Recovers the Hessian of a stretch from its inverse Cholesky factor U.
//
// H = inverse(U U'), so U' H = inverse(U), which is 0 below its diagonal. That gives each row of H from those above.
#pragma once

#include "quants/feedback.h"
#include "simd/simd.h"

// row = the sum of weights[k] times row k, over the first `count` rows and at least as many columns.
static void combine_rows(const float *hessian, const float *weights, size_t count, float *row) {
    enum { TOGETHER = 4, WIDTH = TOGETHER * LANES };
    for (size_t column = 0; column < count; column += WIDTH) {
        vfloat sums[TOGETHER] = {0};
        for (size_t k = 0; k < count; k++) {
            const float *from = hessian + k * STRETCH_COLUMNS + column;
            UNROLL
            for (size_t i = 0; i < TOGETHER; i++)
                sums[i] = v_fma(v_load(from + i * LANES), v_set(weights[k]), sums[i]);
        }
        UNROLL
        for (size_t i = 0; i < TOGETHER; i++)
            v_store(row + column + i * LANES, sums[i]);
    }
}

static void find_hessian(const float *factor, size_t stride, size_t size, float *hessian) {
    memset(hessian, 0, size * STRETCH_COLUMNS * sizeof(float));
    for (size_t i = 0; i < size; i++) {
        const float inverse_pivot = 1 / factor[i * stride + i];
        float *row = hessian + i * STRETCH_COLUMNS, weights[STRETCH_COLUMNS] = {0};
        for (size_t k = 0; k < i; k++)
            weights[k] = -factor[k * stride + i] * inverse_pivot;
        combine_rows(hessian, weights, i, row);

        float diagonal = inverse_pivot * inverse_pivot;
        for (size_t k = 0; k < i; k++) {
            diagonal += weights[k] * row[k];
            hessian[k * STRETCH_COLUMNS + i] = row[k];
        }
        row[i] = diagonal;
    }
}

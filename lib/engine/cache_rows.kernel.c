// A 32-bit word holds two BF16 values, each the upper half of a float. So even and odd columns are taken apart.
#include "engine/cache_rows.h"

#include "base/numbers.h"
#include "simd/functions.h"

enum { ROWS_AHEAD = 16 };

typedef struct {
    vfloat even, odd;
} Pairs;

// `some` pairs from the pair `at` on, and zeros after them.
INLINE Pairs load_pairs(const uint16_t *row, size_t at, size_t some) {
    vuint words = {0};
    if (some == LANES)
        memcpy(&words, row + 2 * at, sizeof words);
    else
        memcpy(&words, row + 2 * at, some * sizeof(uint32_t));
    return (Pairs){.even = (vfloat)(words << 16), .odd = (vfloat)(words & 0xffff0000U)};
}

// The lanes add up to the product.
INLINE vfloat dot_row(CacheRows keys, size_t row, const float *even, const float *odd, CacheRows upcoming) {
    const size_t pairs = keys.columns / 2;
    const uint16_t *later = keys.values + min_u64(row + ROWS_AHEAD, keys.rows - 1) * keys.stride;
    vfloat total = v_set(0);
    for (size_t at = 0; at < pairs; at += LANES) {
        __builtin_prefetch(later + 2 * at);
        __builtin_prefetch(upcoming.values + row * upcoming.stride + min_u64(2 * at, upcoming.columns - 1));
        const Pairs own = load_pairs(keys.values + row * keys.stride, at, min_u64(LANES, pairs - at));
        total = v_fma(own.odd, v_load(odd + at), v_fma(own.even, v_load(even + at), total));
    }
    return total;
}

static void dot_rows(CacheRows keys, const float *query, CacheRows upcoming, float *out) {
    float even[MOST_CACHE_COLUMNS / 2] = {0}, odd[MOST_CACHE_COLUMNS / 2] = {0};
    for (size_t i = 0; i < keys.columns / 2; i++) {
        even[i] = query[2 * i];
        odd[i] = query[2 * i + 1];
    }

    for (size_t first = 0; first < keys.rows; first += LANES) {
        const size_t count = min_u64(LANES, keys.rows - first);
        vfloat parts[LANES], sums = v_set(0);
        for (size_t i = 0; i < LANES; i++)
            parts[i] = i < count ? dot_row(keys, first + i, even, odd, upcoming) : v_set(0);
        v_transpose(parts);
        for (size_t i = 0; i < LANES; i++)
            sums += parts[i];
        v_store_some(out + first, count, sums);
    }
}

static void mix_rows(CacheRows values, const float *weights, float *out) {
    const size_t pairs = values.columns / 2;
    for (size_t at = 0; at < pairs; at += LANES) {
        const size_t some = min_u64(LANES, pairs - at);
        Pairs total = {v_set(0), v_set(0)};
        for (size_t row = 0; row < values.rows; row++) {
            const Pairs own = load_pairs(values.values + row * values.stride, at, some);
            total.even = v_fma(own.even, v_set(weights[row]), total.even);
            total.odd = v_fma(own.odd, v_set(weights[row]), total.odd);
        }
        for (size_t i = 0; i < some; i++) {
            out[2 * (at + i)] = total.even[i];
            out[2 * (at + i) + 1] = total.odd[i];
        }
    }
}

const CacheKernels SIMD_NAME(cache_kernels) = {.dot_rows = dot_rows, .mix_rows = mix_rows};

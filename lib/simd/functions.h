// Elementary functions on vectors, to within a few units in the last place, and loops over rows of any length.
#pragma once

#include "simd/simd.h"

#include <math.h>

// From the highest power down.
#define POLYNOMIAL(x, ...) \
    v_polynomial(x, (const float[]){__VA_ARGS__}, (int)(sizeof((const float[]){__VA_ARGS__}) / sizeof(float)))
INLINE vfloat v_polynomial(vfloat x, const float *coefficients, int count) {
    vfloat sum = v_set(coefficients[0]);
    UNROLL
    for (int i = 1; i < count; i++)
        sum = v_fma(sum, x, v_set(coefficients[i]));
    return sum;
}

// 2^n * e^rest. Results that would be subnormal are 0.
INLINE vfloat v_exp(vfloat x) {
    x = v_min(v_set(89), v_max(v_set(-87.5F), x));
    const vfloat biased = v_fma(x, v_set((float)M_LOG2E), v_set(ROUNDING_BIAS)), n = biased - ROUNDING_BIAS;
    const vfloat rest = v_fma(n, v_set(1.9046542e-9F), v_fma(n, v_set(-(float)M_LN2), x));
    const vfloat twice = POLYNOMIAL(rest, 2.0F / 720, 2.0F / 120, 2.0F / 24, 2.0F / 6, 1, 2, 2);
    return twice * (vfloat)vi_shift_up((vint)biased + 126, 23);
}

// log(1 + x) = 2 atanh(x / (2 + x)), for 1 + x between the roots of a half and of two.
INLINE vfloat v_log_near_one(vfloat x) {
    const vfloat ratio = x / (2 + x);
    return ratio * POLYNOMIAL(ratio * ratio, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2);
}

INLINE vfloat v_log(vfloat x) {
    const vmask tiny = v_less(x, v_set(0x1p-126F));
    const vint bits = (vint)v_abs(v_select(tiny, x * 0x1p23F, x)), exponent = (bits - 0x3f3504f3) >> 23;
    const vfloat mantissa = (vfloat)(bits - vi_shift_up(exponent, 23));
    const vfloat power = v_from_int(exponent) - v_select(tiny, v_set(23), v_set(0));
    const vfloat finite = v_fma(power, v_set((float)M_LN2), v_log_near_one(mantissa - 1));
    const vfloat not_positive = v_select(v_equal(x, v_set(0)), v_set(-INFINITY), v_set(NAN));
    return v_select(v_less(v_set(0), x), v_select(v_less(x, v_set(INFINITY)), finite, x), not_positive);
}

// sin(x + phase * pi), for magnitudes up to a million.
INLINE vfloat v_sine(vfloat x, float phase) {
    const vfloat biased = v_fma(x, v_set((float)M_1_PI), v_set(phase)) + ROUNDING_BIAS;
    const vfloat turns = biased - ROUNDING_BIAS - phase;
    const vfloat rest = v_fma(turns, v_set(8.742278e-8F), v_fma(turns, v_set(-(float)M_PI), x));
    const vfloat series = POLYNOMIAL(rest * rest, 1.0F / 6227020800.0F, -1.0F / 39916800.0F, 1.0F / 362880,
                                     -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1);
    return v_flip_sign(rest * series, vi_shift_up((vint)biased, 31));
}

INLINE vfloat v_sigmoid(vfloat x) { return 1 / (1 + v_exp(-x)); }

INLINE vfloat v_tanh(vfloat x) {
    const vfloat small = x * POLYNOMIAL(x * x, 62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1);
    return v_select(v_less(v_abs(x), v_set(0.25F)), small, 1 - 2 / (1 + v_exp(x + x)));
}

// These move `count` values, which is LANES except at the end of a row.
INLINE vfloat v_load_some(const float *from, size_t count, float fill) {
    if (__builtin_expect(count == LANES, 1))
        return v_load(from);
    vfloat value = v_set(fill);
    memcpy(&value, from, count * sizeof(float));
    return value;
}

INLINE void v_store_some(float *to, size_t count, vfloat value) {
    if (__builtin_expect(count == LANES, 1))
        v_store(to, value);
    else
        memcpy(to, &value, count * sizeof(float));
}

// Runs the statements for each vector of a row, with `at` and `some` as its start and its length.
#define EACH_VECTOR(length, ...)                                             \
    do {                                                                     \
        size_t at = 0;                                                       \
        for (const size_t some = LANES; at + some <= (length); at += some) { \
            __VA_ARGS__;                                                     \
        }                                                                    \
        const size_t some = (length)-at;                                     \
        if (some) {                                                          \
            __VA_ARGS__;                                                     \
        }                                                                    \
    } while (0)
#define LOAD(row) v_load_some((row) + at, some, 0)
#define STORE(row, value) v_store_some((row) + at, some, value)

INLINE float v_sum_lanes(vfloat value) {
    float sum = 0;
    UNROLL
    for (int lane = 0; lane < LANES; lane += 4)
        sum += (value[lane] + value[lane + 1]) + (value[lane + 2] + value[lane + 3]);
    return sum;
}

INLINE float v_max_lanes(vfloat value) {
    float largest = value[0];
    UNROLL
    for (int lane = 1; lane < LANES; lane++)
        largest = value[lane] > largest ? value[lane] : largest;
    return largest;
}

// Searches the scale of each group, for formats without an offset.
//
// A trial rounds the group at some scale and sums c*q*q and c*q*x, where c is the cost and q the level. For those
// levels the error at scale s is s*s*Sqq - 2*s*Sqx plus a constant, so the best scale that can be stored follows at
// once, with its exact error.
#pragma once

#include "quants/levels.h"
#include "quants/range.h"

typedef struct {
    vfloat qq, qx;
} ScaleSums;

// A scale that can be stored, with its code as a float.
typedef struct {
    vfloat value, code;
} StoredScale;

typedef struct {
    StoredScale scale;
    vfloat error;
} BestScale;

// The block's own scale, which the groups multiply.
typedef struct {
    vfloat value, inverse;
} Unit;

INLINE Unit unit_from_bits(vint bits) { return (Unit){half_value(bits), v_ratio(v_set(1), half_value(bits))}; }

INLINE StoredScale nearest_stored_scale(const Format *format, Unit unit, vfloat scale) {
    if (format->scale == SCALE_HALF)
        return (StoredScale){v_from_halves(v_to_halves(scale)), v_set(0)};
    const vfloat code = nearest_multiplier_code(format, scale * unit.inverse);
    return (StoredScale){unit.value * multiplier_of(format, code), code};
}

INLINE vmask keep_better_scale(const Format *format, Unit unit, ScaleSums sums, BestScale *best) {
    const StoredScale scale = nearest_stored_scale(format, unit, v_ratio(sums.qx, sums.qq));
    const vfloat error = scale.value * v_fma(scale.value, sums.qq, -2 * sums.qx);
    const vmask better = v_less(error, best->error);
    best->scale.value = v_select(better, scale.value, best->scale.value);
    best->scale.code = v_select(better, scale.code, best->scale.code);
    best->error = v_select(better, error, best->error);
    return better;
}

INLINE void try_scales(const Format *format, const vfloat *x, const float *cost, Unit unit, const vfloat *inverse,
                       int count, BestScale *best) {
    ScaleSums sums[TRIAL_BATCH] = {0};
    UNROLL_BY(2)
    for (int i = 0; i < format->group_weights; i++) {
        UNROLL
        for (int trial = 0; trial < count; trial++) {
            const vfloat level = trial_level(format, x[i], inverse[trial]), weighted = cost[i] * level;
            sums[trial].qq = v_fma(weighted, level, sums[trial].qq);
            sums[trial].qx = v_fma(weighted, x[i], sums[trial].qx);
        }
    }
    UNROLL
    for (int trial = 0; trial < count; trial++)
        keep_better_scale(format, unit, sums[trial], best);
}

// The level that a group's extreme is aimed at: the one farthest from zero, or for a mirrored trial the other end.
INLINE float end_level(const Format *format, bool mirrored) {
    return (-format->lowest > format->highest) != mirrored ? format->lowest : format->highest;
}

// Where the extreme lands in one trial. Uneven levels round differently from each end, so both ends are tried.
INLINE float trial_reach(const Format *format, Limits limits, int trial) {
    const bool mirrored = format->levels == LEVELS_NON_LINEAR && trial % 2;
    const float end = end_level(format, mirrored),
                overshoot = overshoot_at(limits, ((float)trial + 0.5F) / (float)limits.trials);
    return end < 0 ? end - overshoot : end + overshoot;
}

INLINE StoredScale search_scale(const Format *format, Limits limits, const vfloat *x, const float *cost, Unit unit,
                                vfloat extreme) {
    const vfloat per_extreme = v_ratio(v_set(1), extreme);
    BestScale best = {nearest_stored_scale(format, unit, extreme * (1 / end_level(format, false))), v_set(0)};
    vfloat inverse[TRIAL_BATCH];
    for (int first = 0; first < limits.trials; first += TRIAL_BATCH) {
        UNROLL
        for (int i = 0; i < TRIAL_BATCH; i++)
            inverse[i] = per_extreme * trial_reach(format, limits, first + i);
        try_scales(format, x, cost, unit, inverse, TRIAL_BATCH, &best);
    }
    for (int round = 0; round < limits.refinements; round++) {
        inverse[0] = v_ratio(v_set(1), best.scale.value);
        try_scales(format, x, cost, unit, inverse, 1, &best);
    }
    return best.scale;
}

// The multiplier farthest from zero.
INLINE float end_multiplier(const Format *format) {
    const float first = format->multiplier.first, last = first + format->multiplier.step * format->multiplier.last_code;
    return -first > last ? first : last;
}

INLINE void fit_scales(const Format *format, const Tuning *tuning, Limits limits, const vfloat *x, const float *cost,
                       Block *block) {
    const int size = format->group_weights;
    vfloat extremes[MAX_GROUPS], block_extreme = v_set(0);
    for (int group = 0; group < group_count(format); group++) {
        const Range range = range_of(x + group * size, size);
        extremes[group] = farther_from_zero(range.low, range.high);
        block_extreme = farther_from_zero(block_extreme, extremes[group]);
    }
    Unit unit = {0};
    if (format->scale == SCALE_MULTIPLIED) {
        const float per_extreme = tuning->headroom / (end_level(format, false) * end_multiplier(format));
        block->scale = half_bits_covering(block_extreme * per_extreme);
        unit = unit_from_bits(block->scale);
    }
    for (int group = 0; group < group_count(format); group++) {
        const StoredScale scale =
            search_scale(format, limits, x + group * size, cost + group * size, unit, extremes[group]);
        if (format->scale == SCALE_HALF)
            block->scale = half_bits(scale.value);
        else
            block->group_scale[group] = v_to_int(scale.code);
    }
}

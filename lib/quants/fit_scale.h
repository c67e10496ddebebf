// Searches the scale of each group, for formats without an offset.
//
// A trial rounds the group at some scale and sums c*q*q and c*q*x, where c is the cost and q the level. For those
// levels the error at scale s is s*s*Sqq - 2*s*Sqx plus a constant, so the best scale that can be stored follows at
// once, with its exact error.
#pragma once

#include "quants/levels.h"
#include "quants/range.h"
#include "quants/scales.h"

typedef struct {
    vfloat qq, qx;
} ScaleSums;

typedef struct {
    StoredScale scale;
    vfloat error;
} BestScale;

INLINE void add_to_sums(ScaleSums *sums, vfloat level, vfloat x, float cost) {
    const vfloat weighted = cost * level;
    sums->qq = v_fma(weighted, level, sums->qq);
    sums->qx = v_fma(weighted, x, sums->qx);
}

INLINE vmask keep_better_scale(const Format *format, Unit unit, ScaleSums sums, vfloat ideal, BestScale *best) {
    const StoredScale scale = nearest_stored_scale(format, unit, ideal);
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
        for (int trial = 0; trial < count; trial++)
            add_to_sums(&sums[trial], trial_level(format, x[i], inverse[trial]), x[i], cost[i]);
    }
    UNROLL
    for (int trial = 0; trial < count; trial++)
        keep_better_scale(format, unit, sums[trial], v_ratio(sums[trial].qx, sums[trial].qq), best);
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
        for (int i = 0; i < TRIAL_BATCH; i++) {
            const float reach = trial_reach(format, limits, first + i);
            // Eight-bit scales lie so far apart that only trials at exactly those tell anything.
            inverse[i] = format->levels == LEVELS_FP4
                             ? v_ratio(v_set(1), nearest_stored_scale(format, unit, extreme * (1 / reach)).value)
                             : per_extreme * reach;
        }
        try_scales(format, x, cost, unit, inverse, TRIAL_BATCH, &best);
    }
    for (int round = 0; round < limits.refinements; round++) {
        inverse[0] = v_ratio(v_set(1), best.scale.value);
        try_scales(format, x, cost, unit, inverse, 1, &best);
    }
    return best.scale;
}

// The weight of a group that lies farthest from zero. Symmetric levels need no negative scale, so they get its size.
INLINE vfloat extreme_of(const Format *format, const vfloat *x) {
    const Range range = range_of(x, format->group_weights);
    const vfloat extreme = farther_from_zero(range.low, range.high);
    return format->lowest == -format->highest ? v_abs(extreme) : extreme;
}

INLINE void fit_scales(const Format *format, const Tuning *tuning, Limits limits, const vfloat *x, const float *cost,
                       Block *block) {
    const int size = format->group_weights;
    vfloat extremes[MAX_GROUPS], block_extreme = v_set(0);
    for (int group = 0; group < group_count(format); group++) {
        extremes[group] = extreme_of(format, x + group * size);
        block_extreme = farther_from_zero(block_extreme, extremes[group]);
    }
    if (format->scale == SCALE_FP8) // an infinite block scale is how a fit says that the weights are too large
        block->scale =
            vi_select(v_less(v_set(LARGEST_FP8_SCALE * format->highest), block_extreme), vi_set(0x7c00), vi_set(0));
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

// Searches the scale and offset of each group.
//
// A trial chooses how far each end of the group's range is clipped, rounds, and sums c*q, c*q*q and c*q*x. The best
// pair that can be stored follows in closed form, with its exact error. Weights are measured from the group's lowest,
// which keeps the sums precise.
#pragma once

#include "quants/fit_scale.h"

enum { MAX_OFFSET_GROUP = 32 };

typedef struct {
    vfloat above_low[MAX_OFFSET_GROUP];
    const float *cost;
    vfloat low, cost_sum, per_cost, weight_sum;
    Unit scale_unit, offset_unit; // the offset's is negated
} OffsetGroup;

typedef struct {
    vfloat q, qq, qx;
} OffsetSums;

typedef struct {
    StoredScale scale, offset;
    vfloat error;
} BestPair;

// Maps a weight above the lowest to a position among the levels.
typedef struct {
    vfloat inverse, shift;
} Trial;

INLINE void keep_better_pair(const Format *format, const OffsetGroup *group, OffsetSums sums, BestPair *best) {
    const vfloat mean_level = sums.q * group->per_cost;
    const vfloat slope = v_ratio(v_fma(-mean_level, group->weight_sum, sums.qx), v_fma(-mean_level, sums.q, sums.qq));
    const StoredScale scale = nearest_stored_scale(format, group->scale_unit, slope);
    const vfloat rest = v_fma(-scale.value, sums.q, group->weight_sum);
    const StoredScale offset =
        nearest_stored_scale(format, group->offset_unit, v_fma(rest, group->per_cost, group->low));
    const vfloat lift = offset.value - group->low;
    const vfloat error =
        v_fma(scale.value, v_fma(scale.value, sums.qq, -2 * sums.qx), lift * v_fma(lift, group->cost_sum, -2 * rest));
    const vmask better = v_less(error, best->error);
    best->scale.value = v_select(better, scale.value, best->scale.value);
    best->scale.code = v_select(better, scale.code, best->scale.code);
    best->offset.value = v_select(better, offset.value, best->offset.value);
    best->offset.code = v_select(better, offset.code, best->offset.code);
    best->error = v_select(better, error, best->error);
}

INLINE void try_pairs(const Format *format, const OffsetGroup *group, const Trial *trials, int count, BestPair *best) {
    OffsetSums sums[TRIAL_BATCH] = {0};
    UNROLL_BY(2)
    for (int i = 0; i < format->group_weights; i++) {
        const vfloat x = group->above_low[i], cost = v_set(group->cost[i]);
        UNROLL
        for (int trial = 0; trial < count; trial++) {
            const vfloat position = v_fma(x, trials[trial].inverse, trials[trial].shift);
            const vfloat level = v_round(v_clamp_positive(position, format->highest)), weighted = cost * level;
            sums[trial].q += weighted;
            sums[trial].qq = v_fma(weighted, level, sums[trial].qq);
            sums[trial].qx = v_fma(weighted, x, sums[trial].qx);
        }
    }
    UNROLL
    for (int trial = 0; trial < count; trial++)
        keep_better_pair(format, group, sums[trial], best);
}

INLINE void start_group(const Format *format, const vfloat *x, const float *cost, vfloat low, OffsetGroup *group) {
    vfloat cost_sum = v_set(0), weight_sum = v_set(0);
    UNROLL_BY(4)
    for (int i = 0; i < format->group_weights; i++) {
        group->above_low[i] = x[i] - low;
        cost_sum += cost[i];
        weight_sum = v_fma(v_set(cost[i]), group->above_low[i], weight_sum);
    }
    group->cost = cost;
    group->low = low;
    group->cost_sum = cost_sum;
    group->per_cost = v_ratio(v_set(1), cost_sum);
    group->weight_sum = weight_sum;
}

// Steps of the R2 sequence in 16 bits. Any number of its points cover a square evenly.
enum { LOW_END_STEP = 49472, HIGH_END_STEP = 37345 };
INLINE float sequence_share(int trial, int step) { return (float)((0x8000 + trial * step) & 0xffff) * 0x1p-16F; }

INLINE BestPair search_pair(const Format *format, Limits limits, const OffsetGroup *group, vfloat width) {
    const vfloat per_width = v_ratio(v_set(1), width);
    BestPair best = {nearest_stored_scale(format, group->scale_unit, width * (1 / format->highest)),
                     nearest_stored_scale(format, group->offset_unit, group->low), v_set(__builtin_inff())};
    Trial trials[TRIAL_BATCH];
    for (int first = 0; first < limits.trials; first += TRIAL_BATCH) {
        UNROLL
        for (int i = 0; i < TRIAL_BATCH; i++) {
            const float below = overshoot_at(limits, sequence_share(first + i, LOW_END_STEP));
            const float above = overshoot_at(limits, sequence_share(first + i, HIGH_END_STEP));
            trials[i] = (Trial){per_width * (format->highest + below + above), v_set(-below)};
        }
        try_pairs(format, group, trials, TRIAL_BATCH, &best);
    }
    for (int round = 0; round < limits.refinements; round++) {
        const vfloat inverse = v_ratio(v_set(1), best.scale.value);
        trials[0] = (Trial){inverse, (group->low - best.offset.value) * inverse};
        try_pairs(format, group, trials, 1, &best);
    }
    return best;
}

// What a group's levels must span.
INLINE Range offset_range_of(const Format *format, const vfloat *x) {
    Range range = range_of(x, format->group_weights);
    if (format->scale == SCALE_MULTIPLIED) // such offsets cannot be positive
        range.low = v_min(range.low, v_set(0));
    return range;
}

INLINE void fit_scales_and_offsets(const Format *format, const Tuning *tuning, Limits limits, const vfloat *x,
                                   const float *cost, Block *block) {
    const int size = format->group_weights;
    Range ranges[MAX_GROUPS];
    vfloat widest = v_set(0), deepest = v_set(0);
    for (int i = 0; i < group_count(format); i++) {
        ranges[i] = offset_range_of(format, x + i * size);
        widest = v_max(ranges[i].high - ranges[i].low, widest);
        deepest = v_max(-ranges[i].low, deepest);
    }
    OffsetGroup group;
    group.scale_unit = group.offset_unit = (Unit){0};
    if (format->scale == SCALE_MULTIPLIED) {
        const float share = tuning->headroom / end_multiplier(format);
        block->scale = half_bits_covering(widest * (share / format->highest));
        block->offset = half_bits_covering(deepest * share);
        group.scale_unit = unit_from_bits(block->scale);
        group.offset_unit = unit_from_bits(block->offset ^ 0x8000);
    }
    for (int i = 0; i < group_count(format); i++) {
        start_group(format, x + i * size, cost + i * size, ranges[i].low, &group);
        const BestPair best = search_pair(format, limits, &group, ranges[i].high - ranges[i].low);
        if (format->scale == SCALE_HALF) {
            block->scale = half_bits(best.scale.value);
            block->offset = half_bits(best.offset.value);
        } else {
            block->group_scale[i] = v_to_int(best.scale.code);
            block->group_offset[i] = v_to_int(best.offset.code);
        }
    }
}

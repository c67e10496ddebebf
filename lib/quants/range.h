// The range of a group of weights, and how a search spreads its trials.
#pragma once

#include "quants/block.h"

// Trials that share one pass over a group: enough to hide latency, few enough to stay in registers.
enum { TRIAL_BATCH = LANES == 16 ? 4 : 2 };

typedef struct {
    vfloat low, high;
} Range;

// Of equal values, such as the two zeros, the first is kept.
INLINE Range range_of(const vfloat *x, int count) {
    const int half = count / 2;
    Range front = {x[0], x[0]}, back = {x[half], x[half]};
    UNROLL_BY(16)
    for (int i = 1; i < half; i++) {
        front = (Range){v_min(x[i], front.low), v_max(x[i], front.high)};
        back = (Range){v_min(x[half + i], back.low), v_max(x[half + i], back.high)};
    }
    return (Range){v_min(back.low, front.low), v_max(back.high, front.high)};
}

// Whichever has the larger magnitude; `a` if neither has.
INLINE vfloat farther_from_zero(vfloat a, vfloat b) { return v_select(v_less(v_abs(a), v_abs(b)), b, a); }

INLINE float overshoot_at(Limits limits, float share) {
    return limits.least_overshoot + share * (limits.most_overshoot - limits.least_overshoot);
}

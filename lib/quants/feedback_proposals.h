// Proposes scales for a group, which the caller then judges by the whole Hessian.
//
// Without a codebook, the range of scales is cut into bands, and each proposal is the best of several trials in its
// band. Those trials are the plain encoder's: they see only each column's own cost, and are several times cheaper.
#pragma once

#include "quants/feedback_stretch.h"
#include "quants/fit_scale_and_offset.h"

enum { MOST_PROPOSALS = 24, TRIALS_IN_A_BAND = 4 };

// With an offset, the plain encoder's overshoots are each for one end. Their mean stays within this share of them.
#define MEAN_OVERSHOOT_SHARE 0.6F
#define SLIDE_RANGE 1.2F            // in levels
enum { GOLDEN_RATIO_STEP = 40503 }; // in 16 bits

// The overshoots of one band.
INLINE Limits band_of(const Stretch *stretch, int band, int bands) {
    const Limits whole = stretch->stages->tuning->limits[EFFORT_THOROUGH];
    return (Limits){.trials = TRIALS_IN_A_BAND,
                    .least_overshoot = overshoot_at(whole, (float)band / (float)bands),
                    .most_overshoot = overshoot_at(whole, (float)(band + 1) / (float)bands)};
}

INLINE void propose_scales(const Stretch *stretch, LevelKind levels, Unit unit, const vfloat *x, const float *cost,
                           int count, GroupScale *proposals) {
    Format format = *stretch->format;
    format.levels = levels; // lets the compiler take the choice out of the loops
    const vfloat extreme = extreme_of(&format, x);
    for (int band = 0; band < count; band++)
        proposals[band] =
            (GroupScale){search_scale(&format, band_of(stretch, band, count), x, cost, unit, extreme).value};
}

// A band holds the mean of the two ends' overshoots, which decides the scale. Its trials slide the levels up and down.
static void propose_pairs(const Stretch *stretch, BlockUnits units, const vfloat *x, const float *cost, int count,
                          GroupScale *proposals) {
    const Format format = *stretch->format;
    const Range range = offset_range_of(&format, x);
    const vfloat per_width = v_ratio(v_set(1), range.high - range.low);
    OffsetGroup group;
    group.scale_unit = units.scale;
    group.offset_unit = units.offset;
    start_group(&format, x, cost, range.low, &group);

    for (int band = 0; band < count; band++) {
        const Limits limits = band_of(stretch, band, count);
        BestPair best = {.error = v_set(__builtin_inff())};
        for (int first = 0; first < limits.trials; first += TRIAL_BATCH) {
            Trial trials[TRIAL_BATCH];
            UNROLL
            for (int i = 0; i < TRIAL_BATCH; i++) {
                const float overshoot =
                    MEAN_OVERSHOOT_SHARE * overshoot_at(limits, ((float)(first + i) + 0.5F) / (float)limits.trials);
                const float slide =
                    SLIDE_RANGE * (sequence_share(band * limits.trials + first + i, GOLDEN_RATIO_STEP) - 0.5F);
                trials[i] = (Trial){per_width * (format.highest + 2 * overshoot), v_set(slide - overshoot)};
            }
            try_pairs(&format, &group, trials, TRIAL_BATCH, &best);
        }
        proposals[band] = (GroupScale){best.scale.value, best.offset.value};
    }
}

// A codebook's trials are never cheap, so these are just the stored scales next to the present one: 0, -1, 1, -2, 2 and
// so on. Where the group has a shift, each comes with both. Returns how many there are.
static int propose_neighbours(const Format *format, Unit unit, GroupScale present, int neighbours,
                              GroupScale *proposals) {
    int count = 0;
    for (int rank = 0; rank <= neighbours; rank++) {
        const int steps = rank % 2 ? -(rank + 1) / 2 : rank / 2;
        const vfloat ideal = present.scale + unit.value * (format->multiplier.step * (float)steps);
        const vfloat scale = nearest_stored_scale(format, unit, ideal).value;
        proposals[count++] = (GroupScale){scale, present.offset};
        if (format->signs == SHIFT_BY_GROUP)
            proposals[count++] = (GroupScale){scale, -present.offset};
    }
    assert(count <= MOST_PROPOSALS);
    return count;
}

// For a group whose targets are `x`. The first proposal is `present`, and then come those for `others` scales.
// Returns how many there are.
static int propose(const Stretch *stretch, BlockUnits units, GroupScale present, const vfloat *x, const float *cost,
                   int others, GroupScale proposals[MOST_PROPOSALS]) {
    const Format *format = stretch->format;
    assert(others < MOST_PROPOSALS);
    proposals[0] = present;
    if (others == 0)
        return 1;
    if (format->codebook)
        return propose_neighbours(format, units.scale, present, others, proposals);

    if (format->has_offset)
        propose_pairs(stretch, units, x, cost, others, proposals + 1);
    else if (format->levels == LEVELS_UNIFORM)
        propose_scales(stretch, LEVELS_UNIFORM, units.scale, x, cost, others, proposals + 1);
    else if (format->levels == LEVELS_NON_LINEAR)
        propose_scales(stretch, LEVELS_NON_LINEAR, units.scale, x, cost, others, proposals + 1);
    else
        propose_scales(stretch, format->levels, units.scale, x, cost, others, proposals + 1);
    return 1 + others;
}

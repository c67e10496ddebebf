// Rounds a block with GPTQ error feedback, from its last position to its first. A pass is greedy: each group keeps the
// proposal that costs it least. Every block scale leads to other roundings, so several passes are made.
//
// `pushed` is each finished error over its factor's diagonal. The sum of its squares is the cost, E H E'.
#pragma once

#include "quants/feedback_nearest.h"
#include "quants/feedback_proposals.h"

#define BLOCK_SCALE_SPREAD 0.05F

// Rounds the group at position `first`, and returns its cost. The arrays are by position from there.
static vfloat round_group(const Stretch *stretch, int first, GroupScale scale, const vfloat *targets, vfloat *values,
                          vfloat *pushed) {
    const Format format = *stretch->format;
    const size_t stride = stretch->factor_stride;
    const vfloat inverse = v_ratio(v_set(1), scale.scale);
    vfloat total = v_set(0);
    for (int end = format.group_weights; end > 0; end -= OCTET) {
        const int start = end - OCTET;
        const float *factor = factor_at(stretch, first + start, first + start);
        vfloat moved[OCTET];
        subtract_octet_product(targets + start, factor + OCTET, stride, pushed + end, format.group_weights - end,
                               moved);
        if (format.codebook) {
            memcpy(values + start, moved, sizeof moved);
            nearest_octet(stretch, first + start, scale, values + start, stretch->cost + first + start, values + start);
        }

        UNROLL
        for (int i = OCTET - 1; i >= 0; i--) {
            if (!format.codebook)
                values[start + i] = nearest_level_value(&format, scale, inverse, moved[i]);
            const vfloat error = (moved[i] - values[start + i]) * (1 / factor[(size_t)i * (stride + 1)]);
            pushed[start + i] = error;
            total = v_fma(error, error, total);
            UNROLL
            for (int j = 0; j < i; j++)
                moved[j] = v_fma(error, v_set(-factor[(size_t)j * stride + (size_t)i]), moved[j]);
        }
    }
    return total;
}

// Starts from the group's scale in `rounding`, and returns the cost.
static vfloat search_group(const Stretch *stretch, int first, const vfloat *targets, Rounding *rounding,
                           vfloat *pushed) {
    const int size = stretch->format->group_weights;
    GroupScale *best = &rounding->group[first / size], proposals[MOST_PROPOSALS];
    const int count = propose(stretch, units_of(rounding), *best, targets, stretch->cost + first,
                              stretch->limits.pass_scales, proposals);

    vfloat least = round_group(stretch, first, proposals[0], targets, rounding->value + first, pushed + first);
    for (int i = 1; i < count; i++) {
        vfloat trial_values[MAX_BLOCK_WEIGHTS], trial_pushed[MAX_BLOCK_WEIGHTS];
        const vfloat cost = round_group(stretch, first, proposals[i], targets, trial_values, trial_pushed);
        const vmask better = v_less(cost, least);
        *best = select_scale(better, proposals[i], *best);
        copy_lanes(better, trial_values, rounding->value + first, size);
        copy_lanes(better, trial_pushed, pushed + first, size);
        least = v_min(cost, least);
    }
    return least;
}

// The scale that can be stored nearest to the one that the encoder fitted.
static GroupScale fitted_scale(const Format *format, const Block *fit, int group, BlockUnits units) {
    GroupScale fitted = {scale_of_group(format, fit, group)};
    if (format->scale == SCALE_MULTIPLIED)
        fitted.scale = nearest_stored_scale(format, units.scale, fitted.scale).value;
    if (format->has_offset)
        fitted.offset = nearest_stored_scale(format, units.offset, offset_of_group(format, fit, group)).value;
    if (format->signs == SHIFT_BY_GROUP)
        fitted.offset = shift_from_bit(fit->group_offset[group]) / SHIFT_SIZE;
    return fitted;
}

// One pass through the block at position `start`, whose targets are by position from there. Returns the cost.
static vfloat make_pass(const Stretch *stretch, int start, const vfloat *targets, const Block *fit, Rounding *rounding,
                        vfloat *pushed) {
    const Format *format = stretch->format;
    const int size = format->group_weights, block_end = start + format->weights;
    vfloat total = v_set(0);
    for (int end = block_end; end > start; end -= size) {
        const int first = end - size;
        vfloat moved[MAX_BLOCK_WEIGHTS];
        subtract_product(targets + first - start, factor_at(stretch, first, end), stretch->factor_stride, pushed + end,
                         block_end - end, moved, size);
        rounding->group[first / size] = fitted_scale(format, fit, stretch->column[first] / size, units_of(rounding));
        total += search_group(stretch, first, moved, rounding, pushed);
    }
    return total;
}

// The fitted half, times a factor near 1. The factors of any number of passes cover a square evenly.
INLINE vint varied_half(vint bits, int pass, int step) {
    return half_bits(half_value(bits) * (1 + BLOCK_SCALE_SPREAD * (2 * sequence_share(pass, step) - 1)));
}

// Rounds the block at position `start`, from the scales in `fit`. If it fills the stretch, `pushed` is left spoilt.
static void search_block(const Stretch *stretch, int start, const vfloat *targets, const Block *fit, Rounding *best,
                         vfloat *pushed) {
    best->block_scale = fit->scale;
    best->block_offset = fit->offset;
    vfloat least = make_pass(stretch, start, targets, fit, best, pushed);
    if (stretch->format->scale != SCALE_MULTIPLIED)
        return;

    assert(stretch->format->weights == stretch->size);
    for (int pass = 1; pass < stretch->limits.passes; pass++) {
        Rounding trial;
        trial.block_scale = varied_half(fit->scale, pass, LOW_END_STEP);
        trial.block_offset = varied_half(fit->offset, pass, HIGH_END_STEP);
        const vfloat cost = make_pass(stretch, start, targets, fit, &trial, pushed);
        copy_rounding(stretch, v_less(cost, least), &trial, best);
        least = v_min(cost, least);
    }
}

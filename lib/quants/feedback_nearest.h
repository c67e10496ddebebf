// The values of a format that lie nearest to some targets, under one group's scale and without feedback.
#pragma once

#include "quants/codebook.h"
#include "quants/feedback_stretch.h"

// `inverse` is that of the scale.
INLINE vfloat nearest_level_value(const Format *format, GroupScale scale, vfloat inverse, vfloat target) {
    const vfloat position = (target - scale.offset) * inverse;
    const vfloat level = format->levels == LEVELS_UNIFORM ? v_round(v_clamp(position, format->lowest, format->highest))
                                                          : level_of(format, nearest_code(format, position));
    return v_fma(scale.scale, level, scale.offset);
}

// These are by column.
INLINE void nearest_codeword_values(const Format *format, CodewordShape shape, GroupScale scale, const vfloat *x,
                                    const float *cost, vfloat *values) {
    const Codebook *book = format->codebook;
    assert(book->digits == shape.digits && book->radix == shape.radix);
    const vfloat inverse = v_ratio(v_set(1), scale.scale);
    vfloat shift = scale.offset * SHIFT_SIZE;
    vint signs = vi_set(0);
    Match match;
    if (format->signs == SHIFT_BY_OCTET) {
        shift = shift_from_bit(match_with_either_shift(book, shape, x, cost, inverse, &match));
    } else {
        vfloat targets[OCTET];
        const vint taken = take_signs(format, x, cost, targets);
        if (!has_shift(format))
            signs = taken;
        match_octet(book, shape, targets, cost, inverse, shift, &match);
    }

    UNROLL
    for (int i = 0; i < OCTET; i++)
        values[i] = v_flip_sign(scale.scale * (match.levels[i] + shift), vi_shift_up(signs, 31 - i) & INT32_MIN);
}

// For the octet at position `first`. The arrays are by position from there.
static void nearest_octet(const Stretch *stretch, int first, GroupScale scale, const vfloat *targets, const float *cost,
                          vfloat *values) {
    const Format *format = stretch->format;
    const int *column = stretch->column + first;
    vfloat x[OCTET], found[OCTET];
    float column_cost[OCTET];
    for (int i = 0; i < OCTET; i++) {
        x[column[i] % OCTET] = targets[i];
        column_cost[column[i] % OCTET] = cost[i];
    }

    if (format->codebook->digits == OCTET)
        nearest_codeword_values(format, (CodewordShape){OCTET, 3}, scale, x, column_cost, found);
    else
        nearest_codeword_values(format, (CodewordShape){OCTET / 2, MAX_CODEBOOK_LEVELS}, scale, x, column_cost, found);
    for (int i = 0; i < OCTET; i++)
        values[i] = found[column[i] % OCTET];
}

// For `count` positions from `first`, which are whole codewords.
static void nearest_values(const Stretch *stretch, int first, int count, GroupScale scale, const vfloat *targets,
                           const float *cost, vfloat *values) {
    const Format format = *stretch->format;
    if (format.codebook) {
        for (int i = 0; i < count; i += OCTET)
            nearest_octet(stretch, first + i, scale, targets + i, cost + i, values + i);
        return;
    }
    const vfloat inverse = v_ratio(v_set(1), scale.scale);
    for (int i = 0; i < count; i++)
        values[i] = nearest_level_value(&format, scale, inverse, targets[i]);
}

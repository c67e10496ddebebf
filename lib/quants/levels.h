// From codes to levels, and from a weight in units of its scale to the nearest level.
#pragma once

#include "quants/block.h"

// The last entry repeats, so that the table can also be read from its second.
static const float non_linear_levels[17] = {-127, -104, -83, -65, -49, -35, -22, -10, 1,
                                            13,   25,   38,  53,  69,  89,  113, 113};

static const float fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
static const float fp4_code_by_level[16] = {0, 1, 2, 3, 4, [6] = 5, [8] = 6, [12] = 7};

INLINE vfloat level_of(const Format *format, vint code) {
    if (format->levels == LEVELS_FP4)
        return v_lookup(fp4_levels, code);
    if (format->levels == LEVELS_SIGN)
        return v_from_int(2 * code - 1);
    if (format->levels == LEVELS_NON_LINEAR)
        return v_lookup(non_linear_levels, code);
    return v_from_int(code + (int)format->lowest);
}

// A curve fitted to the non-linear table, which gives a position's code less 8 as slope * position.
INLINE vfloat non_linear_slope(vfloat position) {
    return v_fma(v_fma(position, v_set(-1.5128839e-06F), v_set(-1.6482651e-05F)), position, v_set(0.08177044F));
}

// Rounds to one bit of mantissa, by adding a power of two whose last place is the step between levels there.
INLINE vfloat nearest_fp4_magnitude(vfloat position) {
    const vfloat magnitude = v_min(v_abs(position), v_set(12));
    const vfloat bias = (vfloat)(vi_max((vint)magnitude & 0x7f800000, (vint)v_set(2)) + (22 << 23));
    return magnitude + bias - bias;
}

INLINE vint nearest_code(const Format *format, vfloat position) {
    if (format->levels == LEVELS_SIGN)
        return vi_shift_down(~(vint)position, 31);
    if (format->levels == LEVELS_FP4) {
        const vint code = v_to_int(v_lookup(fp4_code_by_level, v_to_int(nearest_fp4_magnitude(position))));
        return vi_select(v_less(position, v_set(-0.5F)), code + 8, code);
    }
    const vfloat clamped = v_clamp(position, format->lowest, format->highest);
    if (format->levels == LEVELS_UNIFORM)
        return v_to_int(v_round(clamped)) - (int)format->lowest;
    const vint below = v_to_int(v_fma(non_linear_slope(clamped), clamped, v_set(8)));
    const vfloat middle = 0.5F * (v_lookup(non_linear_levels, below) + v_lookup(non_linear_levels + 1, below));
    return vi_select(v_less(middle, clamped), below + 1, below);
}

// The level for a trial of the search. Very close to a boundary it may be the second nearest.
INLINE vfloat trial_level(const Format *format, vfloat weight, vfloat inverse_scale) {
    // These two have no negative scales.
    if (format->levels == LEVELS_SIGN)
        return v_flip_sign(v_set(1), v_sign_bit(weight));
    if (format->levels == LEVELS_FP4)
        return v_flip_sign(nearest_fp4_magnitude(weight * inverse_scale), v_sign_bit(weight));
    if (format->levels == LEVELS_UNIFORM)
        return v_round(v_clamp(weight * inverse_scale, format->lowest, format->highest));
    const vfloat position = v_clamp(v_fma(weight, inverse_scale, v_set(-1.2F)), format->lowest, format->highest);
    return v_lookup(non_linear_levels, (vint)v_fma(non_linear_slope(position), position, v_set(ROUNDING_BIAS + 8)));
}

// The ways in which formats store scales and offsets.
#pragma once

#include "quants/block.h"

INLINE vfloat half_value(vint bits) { return v_from_halves(vi_to_halves(bits)); }
INLINE vint half_bits(vfloat value) { return vi_from_halves(v_to_halves(value)); }

// Rounds away from zero. Block scales are often subnormal, where rounding down would clip the largest group.
INLINE vint half_bits_covering(vfloat value) {
    const vint bits = half_bits(value);
    return vi_select(v_less(v_abs(half_value(bits)), v_abs(value)), bits + 1, bits);
}

// 2^(code - 128)
INLINE vfloat power_of_two_value(vint code) {
    return (vfloat)vi_max(vi_shift_up(code - 1, 23), 0x200000 << vi_min(code, vi_set(1)));
}

// Moved up seven bits, an E4M3 float is a half of 1/256 its value. The code for NaN reads as 0.
#define LARGEST_FP8_SCALE 224.0F
INLINE vfloat fp8_value(vint code) { return (vfloat)((vint)(128 * half_value((code & 0x7f) << 7)) & (code != 0x7f)); }

INLINE vfloat multiplier_of(const Format *format, vfloat code) {
    return v_fma(code, v_set(format->multiplier.step), v_set(format->multiplier.first));
}

// The multiplier farthest from zero.
INLINE float end_multiplier(const Format *format) {
    const float first = format->multiplier.first, last = first + format->multiplier.step * format->multiplier.last_code;
    return -first > last ? first : last;
}

INLINE vfloat scale_of_group(const Format *format, const Block *block, int group) {
    switch (format->scale) {
    case SCALE_HALF:
        return half_value(block->scale);
    case SCALE_FLOAT:
        return (vfloat)block->scale;
    case SCALE_POWER_OF_TWO:
        return power_of_two_value(block->group_scale[group]);
    case SCALE_FP8:
        return fp8_value(block->group_scale[group]);
    default:
        return half_value(block->scale) * multiplier_of(format, v_from_int(block->group_scale[group]));
    }
}

INLINE vfloat offset_of_group(const Format *format, const Block *block, int group) {
    if (format->scale == SCALE_HALF)
        return half_value(block->offset);
    return -(half_value(block->offset) * v_from_int(block->group_offset[group]));
}

// A scale that can be stored, with its code as a float.
typedef struct {
    vfloat value, code;
} StoredScale;

// The block's own scale, which the groups multiply.
typedef struct {
    vfloat value, inverse;
} Unit;

INLINE Unit unit_from_bits(vint bits) { return (Unit){half_value(bits), v_ratio(v_set(1), half_value(bits))}; }

INLINE StoredScale nearest_stored_scale(const Format *format, Unit unit, vfloat scale) {
    if (format->scale == SCALE_HALF)
        return (StoredScale){v_from_halves(v_to_halves(scale)), v_set(0)};
    if (format->scale == SCALE_POWER_OF_TWO) {
        const vint code = vi_shift_down((vint)v_abs(scale) + 0x400000, 23) + 1;
        return (StoredScale){power_of_two_value(code), v_from_int(code)};
    }
    if (format->scale == SCALE_FP8) {
        const vint code = (half_bits(v_clamp(scale, 0x1p-10F, LARGEST_FP8_SCALE) / 128) + 0x40) >> 7;
        return (StoredScale){fp8_value(code), v_from_int(code)};
    }
    const vfloat position = (scale * unit.inverse - format->multiplier.first) * (1 / format->multiplier.step);
    const vfloat code = v_round(v_clamp(position, 0, format->multiplier.last_code));
    return (StoredScale){unit.value * multiplier_of(format, code), code};
}

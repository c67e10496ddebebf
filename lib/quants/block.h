// One block of each of LANES rows, unpacked, and the description of a format that gives it meaning:
//
//   weight = scale(group) * level(code) + offset(group)
#pragma once

#include "quants/quants.h"
#include "simd/simd.h"

enum { MAX_GROUPS = 16 };

// Every member holds the bits that are stored.
typedef struct {
    vint scale, offset; // halves
    vint group_scale[MAX_GROUPS], group_offset[MAX_GROUPS];
    vint code[MAX_BLOCK_WEIGHTS];
} Block;

typedef enum {
    LEVELS_UNIFORM,    // lowest + code
    LEVELS_NON_LINEAR, // the table of IQ4_NL
} LevelKind;

typedef enum {
    SCALE_HALF,       // scale = Block.scale, offset = Block.offset
    SCALE_MULTIPLIED, // scale = Block.scale * multiplier(group_scale), offset = -Block.offset * group_offset
} ScaleKind;

typedef struct {
    int weights, group_weights;
    LevelKind levels;
    float lowest, highest;
    ScaleKind scale;
    bool has_offset;
    // multiplier(n) = first + step * n, for n from 0 to last_code
    struct {
        float first, step, last_code;
    } multiplier;
} Format;

// How hard to search at one effort.
typedef struct {
    int trials;                            // scales tried for each group; a multiple of 4
    int refinements;                       // further trials, each from the best so far
    float least_overshoot, most_overshoot; // how many levels past the last one a group's extreme may land
} Limits;

// Where the search for a format looks. The figures were chosen by error and KL divergence on real models.
typedef struct {
    Limits limits[EFFORT_COUNT];
    float headroom; // the largest scale that a block can state, relative to its estimate
    float unshrink; // the share of the fit's shrinkage that is undone
} Tuning;

INLINE int group_count(const Format *format) { return format->weights / format->group_weights; }

INLINE vfloat half_value(vint bits) { return v_from_halves(vi_to_halves(bits)); }
INLINE vint half_bits(vfloat value) { return vi_from_halves(v_to_halves(value)); }

// Rounds away from zero. Block scales are often subnormal, where rounding down would clip the largest group.
INLINE vint half_bits_covering(vfloat value) {
    const vint bits = half_bits(value);
    return vi_select(v_less(v_abs(half_value(bits)), v_abs(value)), bits + 1, bits);
}

INLINE vfloat multiplier_of(const Format *format, vfloat code) {
    return v_fma(code, v_set(format->multiplier.step), v_set(format->multiplier.first));
}

INLINE vfloat nearest_multiplier_code(const Format *format, vfloat multiplier) {
    const vfloat code = (multiplier - format->multiplier.first) * (1 / format->multiplier.step);
    return v_round(v_clamp(code, 0, format->multiplier.last_code));
}

INLINE vfloat scale_of_group(const Format *format, const Block *block, int group) {
    if (format->scale == SCALE_HALF)
        return half_value(block->scale);
    return half_value(block->scale) * multiplier_of(format, v_from_int(block->group_scale[group]));
}

INLINE vfloat offset_of_group(const Format *format, const Block *block, int group) {
    if (format->scale == SCALE_HALF)
        return half_value(block->offset);
    return -(half_value(block->offset) * v_from_int(block->group_offset[group]));
}

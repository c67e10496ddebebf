// Builds the stages of a format that codes each weight by itself.
#pragma once

#include "quants/fit_scale.h"
#include "quants/fit_scale_and_offset.h"
#include "quants/stages.h"

INLINE void scalar_fit(const Format *format, const Tuning *tuning, Limits limits, const vfloat *x, const float *cost,
                       Block *block) {
    if (format->has_offset)
        fit_scales_and_offsets(format, tuning, limits, x, cost, block);
    else
        fit_scales(format, tuning, limits, x, cost, block);
}

INLINE void scalar_assign(const Format *format, const vfloat *x, const float *cost, int first, int count,
                          Block *block) {
    for (int i = first, end = first + count; i < end;) {
        const int group = i / format->group_weights, group_end = (group + 1) * format->group_weights;
        const vfloat inverse = v_ratio(v_set(1), scale_of_group(format, block, group));
        const vfloat offset = format->has_offset ? offset_of_group(format, block, group) : v_set(0);
        UNROLL_BY(4)
        for (const int stop = group_end < end ? group_end : end; i < stop; i++)
            block->code[i] = nearest_code(format, (x[i] - offset) * inverse);
    }
}

INLINE void scalar_values(const Format *format, const Block *block, int first, vfloat *x) {
    const int step = format->group_weights < SPAN ? format->group_weights : SPAN;
    UNROLL
    for (int start = 0; start < SPAN; start += step) {
        const int group = (first + start) / format->group_weights;
        const vfloat scale = scale_of_group(format, block, group);
        const vfloat offset = format->has_offset ? offset_of_group(format, block, group) : v_set(0);
        UNROLL
        for (int i = start; i < start + step; i++) {
            const vfloat scaled = scale * level_of(format, block->code[first + i]);
            x[i] = format->has_offset ? scaled + offset : scaled;
        }
    }
}

// Needs name_format, name_tuning and name_layout. `rounding` is the optional Stages.round.
#define DEFINE_SCALAR_STAGES(TYPE, name, block_bytes, rounding) \
    DEFINE_STAGES(TYPE, name, block_bytes, scalar_fit, scalar_assign, scalar_values, rounding)

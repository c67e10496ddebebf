// Turns the values that the search has chosen into the bits of a block.
#pragma once

#include "quants/feedback_stretch.h"

// Gives the block at position `start` the bits that stand for its scales.
static void store_scales(const Stretch *stretch, int start, const Rounding *rounding, Block *block) {
    const Format *format = stretch->format;
    const int size = format->group_weights;
    if (format->scale == SCALE_HALF) {
        block->scale = half_bits(rounding->group[start / size].scale);
        block->offset = half_bits(rounding->group[start / size].offset);
        return;
    }

    const BlockUnits units = units_of(rounding);
    block->scale = rounding->block_scale;
    block->offset = rounding->block_offset;
    for (int first = start; first < start + format->weights; first += size) {
        const GroupScale chosen = rounding->group[first / size];
        const int group = stretch->column[first] / size;
        block->group_scale[group] = v_to_int(nearest_stored_scale(format, units.scale, chosen.scale).code);
        block->group_offset[group] = format->has_offset
                                         ? v_to_int(nearest_stored_scale(format, units.offset, chosen.offset).code)
                                         : vi_shift_down((vint)chosen.offset, 31);
    }
}

// Fills `block` for position `start`. Its values in `rounding` become exactly what it decodes to.
static void store_block(const Stretch *stretch, int start, Rounding *rounding, Block *block) {
    const int size = stretch->format->weights, *column = stretch->column + start;
    vfloat by_column[MAX_BLOCK_WEIGHTS];
    float even_costs[MAX_BLOCK_WEIGHTS];
    for (int i = 0; i < size; i++) {
        by_column[column[i]] = rounding->value[start + i];
        even_costs[i] = 1;
    }
    store_scales(stretch, start, rounding, block);
    stretch->stages->assign(by_column, even_costs, 0, size, block);

    for (int i = 0; i < size; i += SPAN)
        stretch->stages->values(block, i, by_column + i);
    for (int i = 0; i < size; i++)
        rounding->value[start + i] = by_column[column[i]];
}

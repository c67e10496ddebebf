// Recognises blocks whose weights were once integer codes times a scale, and encodes them with those codes.
#pragma once

#include "quants/stages.h"

// Only evenly spaced levels under a half-precision scale can follow any such grid.
INLINE bool format_holds_grids(const Format *format) {
    const bool has_half_scale = format->scale == SCALE_HALF || format->scale == SCALE_MULTIPLIED;
    return !format->codebook && format->levels == LEVELS_UNIFORM && has_half_scale;
}

// A bit for each lane.
typedef struct {
    unsigned varied;  // not all weights are equal
    unsigned on_grid; // varied, and on a grid that the format holds
} GridLanes;

// In each lane: weight = scale * level + offset, within the weight's own rounding.
typedef struct {
    vfloat scale, offset; // the scale is 0 where there is no grid
} Grid;

GridLanes SIMD_NAME(grid_find)(const Format *format, const vfloat *x, Grid *grid);
// Changes only the lanes of the block that have a grid.
void SIMD_NAME(grid_encode)(const Stages *stages, const vfloat *x, const float *cost, const Grid *grid, Block *block);

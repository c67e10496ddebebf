// Every format's stages, and the checks that go with running them.
#pragma once

#include "quants/scales.h"
#include "quants/stages.h"

#include <math.h>

#define STAGES_ENTRY(TYPE) [TYPE_##TYPE] = &SIMD_NAME(stages_##TYPE),
static const Stages *const all_stages[TYPE_COUNT] = {FOR_EACH_BLOCK_TYPE(STAGES_ENTRY)};

// Far above anything that a half-precision scale can hold, and low enough that no sum in a search overflows.
#define MAX_BLOCK_ENERGY 1e26F

INLINE unsigned overflowed_lanes(const Block *block) {
    return v_lanes_beyond(half_value(block->scale), INFINITY) | v_lanes_beyond(half_value(block->offset), INFINITY);
}

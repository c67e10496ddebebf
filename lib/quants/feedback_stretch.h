// What the stages of the search with error feedback share: a stretch of columns, a row in each lane, and one way to
// round it. The search works on values. Codes are found once it has ended.
#pragma once

#include "quants/codewords.h"
#include "quants/feedback.h"
#include "quants/scales.h"
#include "quants/stages.h"

#include <assert.h>

// How hard to search at one effort.
typedef struct {
    int passes;            // through a block whose groups multiply its scale, each with another block scale
    int pass_scales;       // that a pass tries for a group, beside the encoder's own
    int sweeps;            // of coordinate descent
    int sweep_scales;      // that every second sweep tries for a group
    float over_relaxation; // falls from nearly this to 0 over the sweeps
} SearchLimits;

// Each figure is where more would lower the error by under 1%, on real weights and Hessians. Other block scales gain
// the most where the groups' scales are fine, and descent where a codeword has many near neighbours.
static const SearchLimits codebook_limits[EFFORT_COUNT] = {
    [EFFORT_FAST] = {.passes = 1},
    [EFFORT_NORMAL] = {.passes = 1, .pass_scales = 2, .sweeps = 6, .sweep_scales = 2, .over_relaxation = 0.15F},
    [EFFORT_THOROUGH] = {.passes = 4, .pass_scales = 4, .sweeps = 20, .sweep_scales = 2, .over_relaxation = 0.15F}};
static const SearchLimits k_quant_limits[EFFORT_COUNT] = {
    [EFFORT_FAST] = {.passes = 1},
    [EFFORT_NORMAL] = {.passes = 4, .pass_scales = 6, .sweeps = 3, .sweep_scales = 4, .over_relaxation = 0.05F},
    [EFFORT_THOROUGH] = {.passes = 10, .pass_scales = 8, .sweeps = 6, .sweep_scales = 8, .over_relaxation = 0.1F}};
static const SearchLimits one_scale_limits[EFFORT_COUNT] = {
    [EFFORT_FAST] = {.passes = 1},
    [EFFORT_NORMAL] = {.passes = 1, .pass_scales = 12, .sweeps = 3, .sweep_scales = 4, .over_relaxation = 0.05F},
    [EFFORT_THOROUGH] = {.passes = 1, .pass_scales = 20, .sweeps = 10, .sweep_scales = 12, .over_relaxation = 0.1F}};

INLINE SearchLimits limits_for(const Format *format, Effort effort) {
    if (format->codebook)
        return codebook_limits[effort];
    return format->scale == SCALE_MULTIPLIED ? k_quant_limits[effort] : one_scale_limits[effort];
}

// Whole blocks that are searched together. Arrays are by position, from the stretch's first.
typedef struct {
    const Stages *stages;
    const Format *format;
    SearchLimits limits;
    int size;
    const float *factor; // the diagonal block of FeedbackRows.factor
    size_t factor_stride;
    const float *hessian;           // inverse(factor factor'), with rows STRETCH_COLUMNS apart
    int column[STRETCH_COLUMNS];    // within its block
    float cost[STRETCH_COLUMNS];    // conditioned
    vfloat target[STRETCH_COLUMNS]; // with the errors of the stretches after this one fed back
} Stretch;

// weight = scale * level + offset, where the format can store both. With SHIFT_BY_GROUP, the offset is the shift's
// sign.
typedef struct {
    vfloat scale, offset;
} GroupScale;

// What a block's groups multiply, with SCALE_MULTIPLIED. The offset's is negated.
typedef struct {
    Unit scale, offset;
} BlockUnits;

typedef struct {
    vint block_scale, block_offset; // halves; with SCALE_MULTIPLIED, whose blocks fill a stretch
    GroupScale group[MAX_GROUPS];
    vfloat value[STRETCH_COLUMNS];
} Rounding;

INLINE BlockUnits units_of(const Rounding *rounding) {
    return (BlockUnits){unit_from_bits(rounding->block_scale), unit_from_bits(rounding->block_offset ^ 0x8000)};
}

INLINE GroupScale select_scale(vmask mask, GroupScale a, GroupScale b) {
    return (GroupScale){v_select(mask, a.scale, b.scale), v_select(mask, a.offset, b.offset)};
}

INLINE void copy_lanes(vmask lanes, const vfloat *from, vfloat *to, int count) {
    if (!v_mask_bits(lanes))
        return;
    for (int i = 0; i < count; i++)
        to[i] = v_select(lanes, from[i], to[i]);
}

static void copy_rounding(const Stretch *stretch, vmask lanes, const Rounding *from, Rounding *to) {
    to->block_scale = vi_select(lanes, from->block_scale, to->block_scale);
    to->block_offset = vi_select(lanes, from->block_offset, to->block_offset);
    for (int i = 0; i < stretch->size / stretch->format->group_weights; i++)
        to->group[i] = select_scale(lanes, from->group[i], to->group[i]);
    copy_lanes(lanes, from->value, to->value, stretch->size);
}

// out = from - matrix x, for eight rows of the matrix and `depth` columns.
INLINE void subtract_octet_product(const vfloat *from, const float *matrix, size_t stride, const vfloat *x, int depth,
                                   vfloat *out) {
    vfloat sums[OCTET] = {0};
    for (int k = 0; k < depth; k++) {
        UNROLL
        for (size_t i = 0; i < OCTET; i++)
            sums[i] = v_fma(x[k], v_set(matrix[i * stride + (size_t)k]), sums[i]);
    }
    UNROLL
    for (int i = 0; i < OCTET; i++)
        out[i] = from[i] - sums[i];
}

// The same for any whole octets of rows.
static void subtract_product(const vfloat *from, const float *matrix, size_t stride, const vfloat *x, int depth,
                             vfloat *out, int rows) {
    for (int i = 0; i < rows; i += OCTET)
        subtract_octet_product(from + i, matrix + (size_t)i * stride, stride, x, depth, out + i);
}

INLINE const float *factor_at(const Stretch *stretch, int row, int column) {
    return stretch->factor + (size_t)row * stretch->factor_stride + (size_t)column;
}

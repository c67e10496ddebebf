// Finds the grid of a block. Its span runs from zero to the largest magnitude, or with an offset from the lowest weight
// to the highest. Both ends lie on the grid, so the span is a whole number of steps, n. With f a weight's place as a
// share of the span, the grid is that of the least n for which every f * n is an integer, as far as rounding allows.
#include "quants/grid.h"

#include "quants/range.h"
#include "quants/scales.h"

#include <math.h>

// Half of the last place, as a share of the power of two below a value. BF16 may have been rounded from F16.
#define F16_ROUNDING 0x1p-11F
#define BF16_ROUNDING (0x1p-8F + F16_ROUNDING)
#define SUBNORMAL_F16_ROUNDING 0x1p-25F
#define F32_ARITHMETIC_ERROR 0x1p-20F // as a share of the block's largest magnitude

#define SURE_SLACK 0.25F        // in steps: a weight with less cannot be taken for the next level
#define LEAST_SURE_SHARE 0.125F // of a block; if rounding is as coarse as the grid, any weights would pass
#define LEAST_SCALE 0x1p-20F    // a half has too few bits below this
#define LARGEST_HALF 65504.0F

enum { BITS_BELOW_BF16 = 0xffff, BITS_BELOW_F16 = 0x1fff, EXPONENT_BITS = 0x7f800000, WEIGHTS_BETWEEN_EXITS = 4 };

typedef struct {
    const Format *format;
    const vfloat *x;
    Range range;
    vfloat start, span, relative_rounding;
    vfloat rounding[MAX_BLOCK_WEIGHTS]; // how far rounding may have moved each weight
    vfloat place[MAX_BLOCK_WEIGHTS];    // f
    vfloat slack[MAX_BLOCK_WEIGHTS];    // how far f may be off, through the weight's rounding and the ends'
} Search;

INLINE vfloat keep_if(vmask condition, vfloat value) { return v_select(condition, value, v_set(0)); }
INLINE vmask is_set(vfloat value) { return v_less(v_set(0), v_abs(value)); }

// Q8_0 writes the -128 of 8-bit grids as -127. That one step is less error than rounding the whole block again.
INLINE float lowest_level(const Format *format) { return format->highest == INT8_MAX ? INT8_MIN : format->lowest; }

// The values show their precision better than the tensor's type does, since a file may have been widened.
static vfloat relative_rounding(const vfloat *x, int count) {
    vint used = vi_set(0);
    for (int i = 0; i < count; i++)
        used |= (vint)x[i];
    const vfloat unless_bf16 = v_select(is_set(v_from_int(used & BITS_BELOW_F16)), v_set(0), v_set(F16_ROUNDING));
    return v_select(is_set(v_from_int(used & BITS_BELOW_BF16)), unless_bf16, v_set(BF16_ROUNDING));
}

INLINE vfloat rounding_of(vfloat value, vfloat relative, vfloat least) {
    return v_fma((vfloat)((vint)value & EXPONENT_BITS), relative, least);
}

static void place_weights(Search *search) {
    const bool has_offset = search->format->has_offset;
    const vfloat largest = v_max(v_abs(search->range.low), v_abs(search->range.high));
    const vfloat end = has_offset ? search->range.high : largest;
    search->start = has_offset ? search->range.low : v_set(0);
    search->span = end - search->start;

    const vfloat relative = relative_rounding(search->x, search->format->weights);
    search->relative_rounding = relative;
    const vfloat least = v_fma(largest, v_set(F32_ARITHMETIC_ERROR), v_set(SUBNORMAL_F16_ROUNDING));
    const vfloat at_start = rounding_of(search->start, relative, least);
    const vfloat at_end = rounding_of(end, relative, least);
    const vfloat per_span = v_ratio(v_set(1), search->span);
    for (int i = 0; i < search->format->weights; i++) {
        search->rounding[i] = rounding_of(search->x[i], relative, least);
        search->place[i] = v_abs(search->x[i] - search->start) * per_span;
        search->slack[i] = (search->rounding[i] + v_fma(search->place[i], at_end - at_start, at_start)) * per_span;
    }
}

// Gives n, or 0 for a lane without one.
static vfloat count_steps(const Search *search) {
    const Format *format = search->format;
    const int most = (int)(format->has_offset ? format->highest : fmaxf(-lowest_level(format), format->highest));
    vfloat found = v_set(0);
    for (int n = 1; n <= most && v_mask_bits(v_equal(found, v_set(0))); n++) {
        const vfloat steps = v_set((float)n);
        vfloat excess = found; // positive in the lanes that are out of this trial
        for (int i = 0; i < format->weights; i++) {
            const vfloat position = search->place[i] * steps;
            excess = v_max(v_fma(search->slack[i], -steps, v_abs(position - v_round(position))), excess);
            if ((i + 1) % WEIGHTS_BETWEEN_EXITS == 0 && !v_mask_bits(v_equal(excess, v_set(0))))
                break;
        }
        found = v_select(v_equal(excess, v_set(0)), steps, found);
    }
    return found;
}

typedef struct {
    vfloat level, error;
} Nearest;

INLINE Nearest nearest_on_grid(Grid grid, vfloat inverse_scale, vfloat x) {
    const vfloat level = v_round((x - grid.offset) * inverse_scale);
    return (Nearest){.level = level, .error = v_fma(level, -grid.scale, x - grid.offset)};
}

// Corrects the grid by least squares, over the weights with a slack below the limit. Returns their number.
static vfloat refine(const Search *search, vfloat slack_limit, Grid *grid) {
    const vfloat inverse = v_ratio(v_set(1), grid->scale);
    vfloat count = v_set(0), q = v_set(0), qq = v_set(0), e = v_set(0), qe = v_set(0); // sums of levels q and errors e
    for (int i = 0; i < search->format->weights; i++) {
        const vmask counts = v_less(search->slack[i], slack_limit);
        const Nearest nearest = nearest_on_grid(*grid, inverse, search->x[i]);
        const vfloat level = keep_if(counts, nearest.level);
        count += keep_if(counts, v_set(1));
        q += level;
        qq = v_fma(level, level, qq);
        e += keep_if(counts, nearest.error);
        qe = v_fma(level, nearest.error, qe);
    }

    if (search->format->has_offset) {
        const vfloat correction = v_ratio(count * qe - q * e, count * qq - q * q);
        grid->scale += correction;
        grid->offset += v_ratio(e - correction * q, count);
    } else {
        grid->scale += v_ratio(qe, qq);
    }
    return count;
}

typedef struct {
    vmask by_each, by_squares; // the errors are within the weights' rounding
} Agreement;

static Agreement agreement_with(const Search *search, Grid grid) {
    const vfloat inverse = v_ratio(v_set(1), grid.scale);
    vfloat excess = v_set(0), errors = v_set(0), allowed = v_set(0);
    for (int i = 0; i < search->format->weights; i++) {
        const vfloat error = nearest_on_grid(grid, inverse, search->x[i]).error;
        excess = v_max(v_abs(error) - search->rounding[i], excess);
        errors = v_fma(error, error, errors);
        allowed = v_fma(search->rounding[i], search->rounding[i], allowed);
    }
    return (Agreement){.by_each = v_equal(excess, v_set(0)), .by_squares = v_less(errors, allowed)};
}

// The ends' own rounding is averaged out: first over the sure weights, whose levels it cannot have changed. But where
// the ends are as precise as a half, their grid stays if it explains every weight: a decoded block gets its scale back.
static Grid fit_grid(const Search *search, vfloat steps) {
    const Grid by_ends = {.scale = v_ratio(search->span, steps), .offset = search->start};
    Grid fitted = by_ends;
    const vfloat sure = refine(search, v_ratio(v_set(SURE_SLACK), steps), &fitted);
    refine(search, v_set(INFINITY), &fitted);
    fitted.scale = keep_if(agreement_with(search, fitted).by_squares, fitted.scale);

    const vmask is_precise = v_less(search->relative_rounding, v_set(BF16_ROUNDING));
    const Grid stored = {.scale = half_value(half_bits(by_ends.scale)),
                         .offset = half_value(half_bits(by_ends.offset))};
    const vmask stays = is_set(keep_if(is_precise, keep_if(agreement_with(search, stored).by_each, stored.scale)));
    const vmask is_unsure = v_less(sure, v_set(LEAST_SURE_SHARE * (float)search->format->weights));
    return (Grid){.scale = v_select(is_unsure, v_set(0), v_select(stays, stored.scale, fitted.scale)),
                  .offset = v_select(stays, stored.offset, fitted.offset)};
}

// The grid's scale if the format has a level for both ends of the range, and otherwise 0.
static vfloat scale_if_held(const Search *search, Grid grid) {
    const vfloat inverse = v_ratio(v_set(1), grid.scale);
    const vfloat low = nearest_on_grid(grid, inverse, search->range.low).level;
    const vfloat high = nearest_on_grid(grid, inverse, search->range.high).level;
    const vfloat below = lowest_level(search->format) - v_min(low, high);
    const vfloat above = v_max(low, high) - search->format->highest;

    vfloat scale = keep_if(v_less(v_max(below, above), v_set(1)), grid.scale);
    scale = keep_if(v_less(v_set(LEAST_SCALE), v_abs(scale)), scale);
    return keep_if(v_less(v_max(v_abs(scale), v_abs(grid.offset)), v_set(LARGEST_HALF)), scale);
}

GridLanes SIMD_NAME(grid_find)(const Format *format, const vfloat *x, Grid *grid) {
    Search search;
    search.format = format;
    search.x = x;
    search.range = range_of(x, format->weights);
    place_weights(&search);

    const vmask varied = v_less(search.range.low, search.range.high);
    *grid = fit_grid(&search, keep_if(varied, count_steps(&search)));

    // There is often one more level below zero than above it. A negative scale puts it on the other side.
    const vfloat upright = scale_if_held(&search, *grid);
    const vfloat mirrored = scale_if_held(&search, (Grid){.scale = -grid->scale, .offset = grid->offset});
    grid->scale = v_select(is_set(upright), upright, mirrored);
    return (GridLanes){.varied = v_mask_bits(varied), .on_grid = v_mask_bits(is_set(grid->scale))};
}

void SIMD_NAME(grid_encode)(const Stages *stages, const vfloat *x, const float *cost, const Grid *grid, Block *block) {
    const Format *format = stages->format;
    const vmask found = is_set(grid->scale);
    const bool is_multiplied = format->scale == SCALE_MULTIPLIED;
    block->scale = vi_select(found, half_bits(grid->scale), block->scale);
    block->offset = vi_select(found, half_bits(is_multiplied ? -grid->offset : grid->offset), block->offset);
    for (int group = 0; is_multiplied && group < group_count(format); group++) {
        const int code_of_one = (int)((1 - format->multiplier.first) / format->multiplier.step);
        block->group_scale[group] = vi_select(found, vi_set(code_of_one), block->group_scale[group]);
        block->group_offset[group] = vi_select(found, vi_set(1), block->group_offset[group]);
    }

    vint other_codes[MAX_BLOCK_WEIGHTS];
    memcpy(other_codes, block->code, (size_t)format->weights * sizeof(vint));
    stages->assign(x, cost, 0, format->weights, block);
    for (int i = 0; i < format->weights; i++)
        block->code[i] = vi_select(found, block->code[i], other_codes[i]);
}

// Improves a rounded stretch by coordinate descent. GPTQ chooses each value before it knows the errors of those that
// follow. Here all the others are known, so a value, a codeword or a whole group may find a better place.
//
// With the errors e = target - value and the gradient g = H e, moving the values by d changes the cost by
// d' H d - 2 g' d. A value alone would best move by g / H[i][i]. Early sweeps overstate g (over-relaxation), which
// takes some moves that lose a little, and so leaves shallow minima.
#pragma once

#include "quants/feedback_nearest.h"
#include "quants/feedback_proposals.h"

// Arrays are by position in the stretch.
typedef struct {
    const Stretch *stretch;
    Rounding rounding;
    vfloat excess[STRETCH_COLUMNS];   // value - target
    vfloat gradient[STRETCH_COLUMNS]; // valid within the present group
    float curvature[STRETCH_COLUMNS]; // H[i][i]
    float cost[STRETCH_COLUMNS];
    vfloat change; // of the cost, so far
} Descent;

static const vfloat zeros[STRETCH_COLUMNS];

INLINE const float *hessian_at(const Stretch *stretch, int row, int column) {
    return stretch->hessian + (size_t)row * STRETCH_COLUMNS + (size_t)column;
}

// Where `count` values from position `first` would go, each by itself, if any value could be stored.
INLINE void find_aims(const Descent *descent, int first, int count, float relaxation, vfloat *aims) {
    for (int i = first; i < first + count; i++)
        aims[i - first] =
            v_fma(descent->gradient[i], v_set(relaxation / descent->curvature[i]), descent->rounding.value[i]);
}

// The two terms of a move's change in cost.
typedef struct {
    vfloat curved, sloped; // d' H d and 2 g' d
} Move;

// For new values at `count` positions from `first`: one, or whole octets.
INLINE Move judge_move(const Descent *descent, int first, int count, const vfloat *values) {
    vfloat steps[MAX_BLOCK_WEIGHTS], against[MAX_BLOCK_WEIGHTS]; // d and -H d
    for (int i = 0; i < count; i++)
        steps[i] = values[i] - descent->rounding.value[first + i];
    if (count == 1)
        against[0] = steps[0] * -descent->curvature[first];
    else
        subtract_product(zeros, hessian_at(descent->stretch, first, first), STRETCH_COLUMNS, steps, count, against,
                         count);

    Move move = {0};
    for (int i = 0; i < count; i++) {
        move.curved = v_fma(-against[i], steps[i], move.curved);
        move.sloped = v_fma(2 * descent->gradient[first + i], steps[i], move.sloped);
    }
    return move;
}

// Makes the move in the lanes where it seems to gain, and returns those.
INLINE vmask try_move(Descent *descent, int first, int count, const vfloat *values, float relaxation) {
    const Move move = judge_move(descent, first, count, values);
    const vmask taken = v_less(move.curved, relaxation * move.sloped);
    if (!v_mask_bits(taken))
        return taken;

    vfloat steps[MAX_BLOCK_WEIGHTS];
    for (int i = first; i < first + count; i++) {
        const vfloat value = v_select(taken, values[i - first], descent->rounding.value[i]);
        steps[i - first] = value - descent->rounding.value[i];
        descent->rounding.value[i] = value;
        descent->excess[i] = value - descent->stretch->target[i];
    }
    const int size = descent->stretch->format->group_weights, group = first / size * size;
    subtract_product(descent->gradient + group, hessian_at(descent->stretch, group, first), STRETCH_COLUMNS, steps,
                     count, descent->gradient + group, size);
    descent->change += v_select(taken, move.curved - move.sloped, v_set(0));
    return taken;
}

// Tries other scales for the group at position `first`.
static void move_group(Descent *descent, int first) {
    const Stretch *stretch = descent->stretch;
    const int size = stretch->format->group_weights;
    GroupScale *scale = &descent->rounding.group[first / size], proposals[MOST_PROPOSALS];
    vfloat aims[MAX_BLOCK_WEIGHTS], values[MAX_BLOCK_WEIGHTS];
    find_aims(descent, first, size, 1, aims);
    const int count = propose(stretch, units_of(&descent->rounding), *scale, aims, descent->cost + first,
                              stretch->limits.sweep_scales, proposals);
    for (int i = 1; i < count; i++) {
        nearest_values(stretch, first, size, proposals[i], aims, descent->cost + first, values);
        *scale = select_scale(try_move(descent, first, size, values, 1), proposals[i], *scale);
    }
}

// Tries other codes for the group at position `first`, `unit` positions at a time.
INLINE void move_codes(Descent *descent, int first, int unit, float relaxation) {
    const Stretch *stretch = descent->stretch;
    const int size = stretch->format->group_weights;
    const GroupScale scale = descent->rounding.group[first / size];
    for (int position = first; position < first + size; position += unit) {
        vfloat aims[OCTET], values[OCTET];
        find_aims(descent, position, unit, relaxation, aims);
        nearest_values(stretch, position, unit, scale, aims, descent->cost + position, values);
        try_move(descent, position, unit, values, relaxation);
    }
}

static void sweep(Descent *descent, float relaxation, bool moves_groups) {
    const Stretch *stretch = descent->stretch;
    const int size = stretch->format->group_weights;
    for (int first = 0; first < stretch->size; first += size) {
        subtract_product(zeros, hessian_at(stretch, first, 0), STRETCH_COLUMNS, descent->excess, stretch->size,
                         descent->gradient + first, size);
        if (moves_groups)
            move_group(descent, first);
        if (stretch->format->codebook)
            move_codes(descent, first, OCTET, relaxation);
        else
            move_codes(descent, first, 1, relaxation);
    }
}

// Each lane keeps the best rounding that any sweep ends with.
static void descend(const Stretch *stretch, Rounding *best) {
    Descent descent;
    descent.stretch = stretch;
    descent.rounding = *best;
    descent.change = v_set(0);
    for (int i = 0; i < stretch->size; i++) {
        descent.excess[i] = best->value[i] - stretch->target[i];
        descent.curvature[i] = *hessian_at(stretch, i, i);
    }
    condition_importance(descent.curvature, descent.cost, (size_t)stretch->size);

    const int sweeps = stretch->limits.sweeps;
    vfloat least = v_set(0);
    for (int done = 0; done < sweeps; done++) {
        const float heat = (float)(sweeps - 1 - done) / (float)sweeps;
        sweep(&descent, 1 + stretch->limits.over_relaxation * heat, done % 2 == 0);
        copy_rounding(stretch, v_less(descent.change, least), &descent.rounding, best);
        least = v_min(descent.change, least);
    }
}

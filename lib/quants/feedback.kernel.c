// Rounds a row in each lane with error feedback, a stretch of columns at a time. Each block starts from the scales of
// the encoder's own search. Passes with feedback round it, and coordinate descent improves the stretch.
#include "base/numbers.h"
#include "quants/feedback_descent.h"
#include "quants/feedback_hessian.h"
#include "quants/feedback_pass.h"
#include "quants/feedback_store.h"
#include "quants/kernels.h"
#include "quants/stages_table.h"

static BlockStructure structure(TensorType type) {
    const Format *format = all_stages[type]->format;
    return (BlockStructure){format->codebook ? OCTET : 1, (size_t)format->group_weights, (size_t)format->weights,
                            format->scale == SCALE_HALF || format->scale == SCALE_MULTIPLIED};
}

// Up to LANES of the rows, and one stretch of their positions.
typedef struct {
    const FeedbackRows *rows;
    size_t first_row, last_lane, start;
} Place;

static float *values_of_lane(Place place, int lane) {
    const size_t row = place.first_row + min_u64((size_t)lane, place.last_lane);
    return place.rows->values + row * place.rows->columns + place.start;
}

// Of the block that holds a position of the stretch.
static size_t first_column(Place place, const Stretch *stretch, int position) {
    return place.rows->order[place.start + (size_t)position] - (size_t)stretch->column[position];
}

// `pushed` is by position in the row, and known after the stretch.
static void load_stretch(Place place, const vfloat *pushed, Stretch *stretch) {
    const FeedbackRows *rows = place.rows;
    stretch->stages = all_stages[rows->type];
    stretch->format = stretch->stages->format;
    stretch->limits = limits_for(stretch->format, rows->effort);
    stretch->size = (int)min_u64(STRETCH_COLUMNS, rows->columns - place.start);
    stretch->factor = rows->factor + place.start * (rows->factor_stride + 1);
    stretch->factor_stride = rows->factor_stride;
    stretch->hessian = rows->hessians ? rows->hessians + place.start * STRETCH_COLUMNS : NULL;
    for (int i = 0; i < stretch->size; i++) {
        const uint32_t column = rows->order[place.start + (size_t)i];
        stretch->column[i] = (int)(column % (uint32_t)stretch->format->weights);
        stretch->cost[i] = rows->cost[column];
    }

    for (int start = 0; start < stretch->size; start += LANES) {
        for (int lane = 0; lane < LANES; lane++)
            stretch->target[start + lane] = v_load(values_of_lane(place, lane) + start);
        v_transpose(stretch->target + start);
    }
    const size_t end = place.start + (size_t)stretch->size;
    if (end < rows->columns)
        subtract_product(stretch->target, factor_at(stretch, 0, stretch->size), rows->factor_stride, pushed + end,
                         (int)(rows->columns - end), stretch->target, stretch->size);
}

// Fits the scales of the block at position `start`, then rounds it. `pushed` is by position in the stretch.
static bool round_block(Place place, const Stretch *stretch, int start, Rounding *rounding, vfloat *pushed) {
    const int size = stretch->format->weights, end = start + size;
    vfloat targets[MAX_BLOCK_WEIGHTS], by_column[MAX_BLOCK_WEIGHTS], energy = v_set(0);
    subtract_product(stretch->target + start, factor_at(stretch, start, end), stretch->factor_stride, pushed + end,
                     stretch->size - end, targets, size);
    for (int i = 0; i < size; i++) {
        by_column[stretch->column[start + i]] = targets[i];
        energy = v_fma(targets[i], targets[i], energy);
    }
    if (v_lanes_beyond(energy, MAX_BLOCK_ENERGY))
        return false;

    const Tuning *tuning = stretch->stages->tuning;
    Block fit;
    fit.scale = fit.offset = vi_set(0);
    stretch->stages->fit(by_column, place.rows->cost + first_column(place, stretch, start), tuning,
                         tuning->limits[place.rows->effort], &fit);
    if (overflowed_lanes(&fit))
        return false;
    search_block(stretch, start, targets, &fit, rounding, pushed);
    return true;
}

static bool write_block(Place place, const Stretch *stretch, int start, Rounding *rounding) {
    const FeedbackRows *rows = place.rows;
    Block block;
    store_block(stretch, start, rounding, &block);
    uint8_t *row = rows->encoded + place.first_row * rows->row_bytes;
    stretch->stages->pack(&block, row + type_bytes(rows->type, first_column(place, stretch, start)),
                          (Rows){rows->row_bytes, place.last_lane});
    return !overflowed_lanes(&block);
}

static void leave_errors(Place place, const Stretch *stretch, const Rounding *rounding) {
    for (int start = 0; start < stretch->size; start += LANES) {
        vfloat square[LANES];
        memcpy(square, rounding->value + start, sizeof square);
        v_transpose(square);
        for (int lane = 0; lane <= (int)place.last_lane; lane++) {
            float *values = values_of_lane(place, lane) + start;
            v_store(values, v_load(values) - square[lane]);
        }
    }
}

// Solves factor * pushed = target - value.
static void find_pushed(const Stretch *stretch, const Rounding *rounding, vfloat *pushed) {
    for (int i = stretch->size - 1; i >= 0; i--) {
        const float *row = factor_at(stretch, i, 0);
        vfloat error = stretch->target[i] - rounding->value[i];
        for (int k = i + 1; k < stretch->size; k++)
            error = v_fma(pushed[k], v_set(-row[k]), error);
        pushed[i] = error / row[i];
    }
}

static bool round_stretch(Place place) {
    vfloat *pushed = place.rows->scratch;
    Stretch stretch;
    load_stretch(place, pushed, &stretch);

    const int block = stretch.format->weights;
    Rounding rounding = {0};
    for (int end = stretch.size; end > 0; end -= block)
        TRY(round_block(place, &stretch, end - block, &rounding, pushed + place.start));
    if (stretch.hessian && stretch.limits.sweeps > 0)
        descend(&stretch, &rounding);

    for (int start = 0; start < stretch.size; start += block)
        TRY(write_block(place, &stretch, start, &rounding));
    leave_errors(place, &stretch, &rounding);
    if (place.start > 0)
        find_pushed(&stretch, &rounding, pushed + place.start);
    return true;
}

static bool encode(const FeedbackRows *rows) {
    for (size_t row = 0; row < rows->rows; row += LANES) {
        Place place = {.rows = rows, .first_row = row, .last_lane = min_u64(LANES, rows->rows - row) - 1};
        for (size_t index = divide_up(rows->columns, STRETCH_COLUMNS); index-- > 0;) {
            place.start = index * STRETCH_COLUMNS;
            TRY(round_stretch(place));
        }
    }
    return true;
}

static void find_hessians(const FeedbackRows *rows, float *hessians) {
    for (size_t start = 0; start < rows->columns; start += STRETCH_COLUMNS)
        find_hessian(rows->factor + start * (rows->factor_stride + 1), rows->factor_stride,
                     min_u64(STRETCH_COLUMNS, rows->columns - start), hessians + start * STRETCH_COLUMNS);
}

const FeedbackKernels SIMD_NAME(feedback_kernels) = {structure, encode, find_hessians};

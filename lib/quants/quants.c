// Hands encoding and decoding to the kernels of an instruction set.
#include "quants/quants.h"

#include "base/numbers.h"
#include "quants/kernels.h"

#include <math.h>

DISPATCH_TABLE(FloatKernels, float_kernels);
DISPATCH_TABLE(BlockKernels, block_kernels);
DISPATCH_TABLE(FeedbackKernels, feedback_kernels);

enum { PANEL_COLUMNS = 4096, IMPORTANCE_SPAN = 32 };

bool type_can_encode(TensorType type) { return type_is_float(type) || block_kernels[0]->can_encode(type); }
bool type_can_decode(TensorType type) { return type_is_float(type) || block_kernels[0]->can_decode(type); }
bool type_has_plain_rounding(TensorType type) { return block_kernels[0]->has_plain_rounding(type); }

static float largest_of(const float *values, size_t count) {
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = values[i] > largest ? values[i] : largest;
    return largest;
}

// Scales one block's importance to at most 1. The floors keep the search's sums within a float's precision, and
// keep columns that calibration never exercised from being sacrificed.
void condition_importance(const float *raw, float *conditioned, size_t count) {
    const float largest = largest_of(raw, count);
    for (size_t start = 0; start < count; start += IMPORTANCE_SPAN) {
        float *span = conditioned + start;
        for (size_t i = 0; i < IMPORTANCE_SPAN; i++)
            span[i] = largest > 0 ? raw[start + i] / largest : 1;
        const float least = 1e-4F * largest_of(span, IMPORTANCE_SPAN) + 1e-8F;
        for (size_t i = 0; i < IMPORTANCE_SPAN; i++)
            span[i] = span[i] > least ? span[i] : least;
    }
}

static const float *encode_blocks(Isa isa, const EncodeTask *task) {
    const size_t block = type_traits(task->type)->block_weights;
    // Without importance all columns are alike, so every block can count as a row and fill a lane.
    const size_t columns = task->importance ? task->columns : block;
    float cost[PANEL_COLUMNS];
    for (size_t i = 0; i < block; i++)
        cost[i] = 1;
    for (size_t first = 0; first < columns; first += PANEL_COLUMNS) {
        const Panel panel = {
            .type = task->type,
            .effort = task->effort,
            .values = task->values + first,
            .rows = task->rows * (task->columns / columns),
            .columns = min_u64(PANEL_COLUMNS, columns - first),
            .value_stride = columns,
            .cost = cost,
            .weighted = task->importance != NULL,
            .keeps_grids = task->keeps_grids,
            .encoded = (uint8_t *)task->encoded + type_bytes(task->type, first),
            .byte_stride = type_bytes(task->type, columns),
        };
        for (size_t start = 0; task->importance && start < panel.columns; start += block)
            condition_importance(task->importance + first + start, cost + start, block);
        const float *bad_block = block_kernels[isa]->encode(&panel);
        if (bad_block)
            return bad_block;
    }
    return NULL;
}

bool quant_encode(Isa isa, const EncodeTask *task, size_t *bad_index) {
    if (type_is_float(task->type)) {
        *bad_index = float_kernels[isa]->encode(task->type, task->values, task->encoded, task->rows * task->columns);
        return *bad_index == task->rows * task->columns;
    }
    const float *worst = encode_blocks(isa, task);
    if (!worst)
        return true;
    for (const float *value = worst, *end = worst + type_traits(task->type)->block_weights; value < end; value++)
        if (isnan(*value) || fabsf(*value) > fabsf(*worst))
            worst = value;
    *bad_index = (size_t)(worst - task->values);
    return false;
}

GridCount quant_count_grid_blocks(Isa isa, TensorType type, const float *values, size_t count) {
    return block_kernels[isa]->count_grid_blocks(type, values, count / type_traits(type)->block_weights);
}

void quant_decode(Isa isa, TensorType type, const void *encoded, float *values, size_t count) {
    if (type_is_float(type))
        float_kernels[isa]->decode(type, encoded, values, count);
    else
        block_kernels[isa]->decode(type, encoded, values, count / type_traits(type)->block_weights);
}

size_t quant_find_non_finite(Isa isa, TensorType type, const void *encoded, size_t count) {
    _Alignas(64) float values[PANEL_COLUMNS];
    for (size_t first = 0; first < count; first += PANEL_COLUMNS) {
        const size_t length = min_u64(PANEL_COLUMNS, count - first);
        quant_decode(isa, type, (const uint8_t *)encoded + type_bytes(type, first), values, length);
        const size_t index = float_kernels[isa]->find_non_finite(values, length);
        if (index < length)
            return first + index;
    }
    return count;
}

BlockStructure block_structure(TensorType type) { return feedback_kernels[0]->structure(type); }
bool quant_encode_with_feedback(Isa isa, const FeedbackRows *rows) { return feedback_kernels[isa]->encode(rows); }

void feedback_hessians(Isa isa, const FeedbackRows *rows, float *hessians) {
    feedback_kernels[isa]->find_hessians(rows, hessians);
}

void quant_rescale(Isa isa, TensorType type, void *encoded, const float *factors, size_t blocks) {
    block_kernels[isa]->rescale(type, encoded, factors, blocks);
}

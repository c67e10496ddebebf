// What quants.c needs from the kernel files of each instruction set.
#pragma once

#include "quants/feedback.h"

typedef struct {
    // Returns how many values were encoded before the first that is not finite in the type.
    size_t (*encode)(TensorType type, const float *values, void *encoded, size_t count);
    void (*decode)(TensorType type, const void *encoded, float *values, size_t count);
    size_t (*find_non_finite)(const float *values, size_t count);
} FloatKernels;

// Some columns of some rows. Strides are from one row to the next.
typedef struct {
    TensorType type;
    Effort effort;
    const float *values;
    size_t rows, columns, value_stride;
    const float *cost; // of an error in each column: above 0 and at most 1
    bool weighted;     // the costs come from importance, and are not just all 1
    bool keeps_grids;
    uint8_t *encoded;
    size_t byte_stride;
} Panel;

typedef struct {
    bool (*can_decode)(TensorType type);
    bool (*can_encode)(TensorType type);
    bool (*has_plain_rounding)(TensorType type);
    // Returns the values of a block that cannot be encoded, or NULL.
    const float *(*encode)(const Panel *panel);
    void (*decode)(TensorType type, const uint8_t *encoded, float *values, size_t blocks);
    void (*rescale)(TensorType type, uint8_t *encoded, const float *factors, size_t blocks);
    GridCount (*count_grid_blocks)(TensorType type, const float *values, size_t blocks);
} BlockKernels;

typedef struct {
    BlockStructure (*structure)(TensorType type);
    bool (*encode)(const FeedbackRows *rows);
    void (*find_hessians)(const FeedbackRows *rows, float *hessians);
} FeedbackKernels;

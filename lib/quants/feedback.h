// Encoding in which each rounding error is pushed onto the columns that are still to be rounded.
#pragma once

#include "quants/quants.h"

// The columns that are rounded together, that share a scale, and that share a block.
typedef struct {
    size_t unit, group, block;
    bool can_rescale;
} BlockStructure;

BlockStructure block_structure(TensorType type);

// The rows that are rounded at once, and the columns that are searched together.
enum { FEEDBACK_ROWS = 16, STRETCH_COLUMNS = MAX_BLOCK_WEIGHTS };

// Columns are listed by position, and rounded from the last position to the first. The order must keep each unit, group
// and block together.
typedef struct {
    TensorType type;
    Effort effort;
    size_t rows, columns;  // at most FEEDBACK_ROWS rows; any whole blocks of them
    const uint32_t *order; // the column at each position
    // Upper triangular, by position. An error e at position k moves position j by -e * factor[j][k] / factor[k][k].
    const float *factor;
    size_t factor_stride;
    const float *cost; // by column, conditioned for each block
    float *values;     // by position; they are replaced by their errors
    uint8_t *encoded;  // whole rows
    size_t row_bytes;
    void *scratch; // FEEDBACK_ROWS floats for each column, aligned to 64 bytes
    // Optional, from feedback_hessians. With these, coordinate descent follows the rounding, except at EFFORT_FAST.
    const float *hessians;
} FeedbackRows;

// Fills STRETCH_COLUMNS floats for each column. They depend only on the factor, so they serve any number of rows.
void feedback_hessians(Isa isa, const FeedbackRows *rows, float *hessians);
// Fails on a value that the type cannot hold.
bool quant_encode_with_feedback(Isa isa, const FeedbackRows *rows);
// Turns one block's importance into its costs.
void condition_importance(const float *raw, float *conditioned, size_t count);
// Multiplies the values of each block by its factor, through its scale and offset. The codes stay.
void quant_rescale(Isa isa, TensorType type, void *encoded, const float *factors, size_t blocks);

// GEMM: out[row][column] is the sum over k of left(row, k) * right(column, k).
#pragma once

#include "engine/precision.h"
#include "execution/tasks.h"
#include "quants/quants.h"

// A product with no more rows than this packs nothing.
enum { FEW_ROWS = 4 };

typedef enum { LEFT_OPERAND, RIGHT_OPERAND } OperandSide;

// Lines of values. Strides count values, and one of the two is 1.
typedef struct {
    const void *data;
    size_t line_stride, depth_stride;
    TensorType type;            // only the right operand may be other than F32
    size_t first;               // the line at which the product starts
    const size_t *line_offsets; // optional, for F32 rows: where each line starts, in place of `line_stride`
    size_t packed_lines;        // if not 0, `data` is a PackedMatrix's strips, and it has this many lines
} Operand;

static inline Operand operand_of_rows(const float *data, size_t stride) {
    return (Operand){.data = data, .line_stride = stride, .depth_stride = 1};
}
static inline Operand operand_of_columns(const float *data, size_t stride) {
    return (Operand){.data = data, .line_stride = 1, .depth_stride = stride};
}

typedef struct {
    Operand left, right;
    float *out;
    size_t out_stride, rows, columns, depth;
    bool add, subtract; // to or from what `out` holds
    Precision precision;
    bool lower;                // what lies above the diagonal may be left out
    bool is_tile;              // of a GEMM with more than a few rows
    const size_t *out_offsets; // optional: where each row of `out` starts, in place of `out_stride`
    const float *upcoming;     // optional, for a kernel: strips of the right operand to fetch meanwhile
    size_t upcoming_lines;
} Gemm;

static inline float *gemm_out_row(const Gemm *gemm, size_t row) {
    return gemm->out + (gemm->out_offsets ? gemm->out_offsets[row] : row * gemm->out_stride);
}

// Makes the GEMM start at this row and column of its result.
static inline void gemm_skip_to(Gemm *gemm, size_t row, size_t column) {
    gemm->left.first += row;
    gemm->right.first += column;
    gemm->out += column;
    if (gemm->out_offsets)
        gemm->out_offsets += row;
    else
        gemm->out += row * gemm->out_stride;
}

static inline bool gemm_is_left_out(const Gemm *gemm) {
    return gemm->lower && gemm->right.first >= gemm->left.first + gemm->rows;
}

// The fastest instruction that is at least as exact as asked.
Dot gemm_choose_dot(Precision precision, size_t depth, Isa isa);

// On this thread. Each sum runs in one order, so cutting a product into tiles does not change its result.
bool gemm_run(const Gemm *gemm, Worker *worker);
// The same with a given instruction, which the processor must have.
bool gemm_run_with(const Gemm *gemm, Dot dot, Worker *worker);
// Tiles for this many threads to share.
size_t gemm_tile_count(const Gemm *gemm, size_t threads);
Gemm gemm_tile(const Gemm *gemm, size_t threads, size_t index);
// Tiles of a fixed size, for packed operands, which lose nothing by small ones.
typedef struct {
    size_t rows, columns;
} TileSize;
size_t gemm_fixed_tile_count(const Gemm *gemm, TileSize size);
Gemm gemm_fixed_tile(const Gemm *gemm, TileSize size, size_t index);
bool gemm_run_parallel(const Gemm *gemm, const Execution *execution, Error *error);

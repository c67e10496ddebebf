// Runs a format's stages over rows of floats: turns them into lanes, and back.
#include "base/numbers.h"
#include "quants/grid.h"
#include "quants/kernels.h"
#include "quants/scales.h"
#include "quants/stages_table.h"

#include <math.h>

static bool can_decode(TensorType type) { return all_stages[type] != NULL; }
static bool can_encode(TensorType type) { return all_stages[type] && all_stages[type]->fit; }
static bool has_plain_rounding(TensorType type) { return all_stages[type] && all_stages[type]->round; }

// Fills x[column] from each lane's row, and returns the sum of squares.
INLINE vfloat load_columns(const float *from, Rows rows, int columns, vfloat *x) {
    vfloat energy[4] = {0};
    for (int start = 0; start < columns; start += LANES) {
        vfloat square[LANES];
        UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            square[lane] = v_load(from + row_offset(rows, lane) + start);
            prefetch(from, PREFETCH_DISTANCE + (start + lane) * (int)sizeof(vfloat));
        }
        v_transpose(square);
        UNROLL
        for (int i = 0; i < LANES; i++) {
            x[start + i] = square[i];
            energy[i % 4] = v_fma(square[i], square[i], energy[i % 4]);
        }
    }
    return (energy[0] + energy[1]) + (energy[2] + energy[3]);
}

// Stores SPAN columns, from `first`, of LANES consecutive blocks.
INLINE void store_span(const vfloat *x, int first, int block_weights, bool streaming, float *to) {
    UNROLL
    for (int start = 0; start < SPAN; start += LANES) {
        vfloat square[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            square[i] = x[start + i];
        v_transpose(square);
        UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            float *place = to + lane * block_weights + first + start;
            if (streaming) {
                v_stream(place, square[lane]);
                continue;
            }
            v_store(place, square[lane]);
            prefetch(to, PREFETCH_DISTANCE + (first + start + lane) * (int)sizeof(vfloat));
        }
    }
}

INLINE void scale_block(Block *block, vfloat gain) {
    block->scale = half_bits(half_value(block->scale) * gain);
    block->offset = half_bits(half_value(block->offset) * gain);
}

// A least-squares fit comes out smaller than the weights, by its relative error. That adds up over a row, where
// rounding noise does not, so the coarse formats give some of it back.
static void unshrink(const Stages *stages, float share, const vfloat *x, const float *cost, Block *block) {
    vfloat fitted[SPAN], energy = v_set(0), overlap = v_set(0);
    for (int i = 0; i < stages->format->weights; i++) {
        if (i % SPAN == 0)
            stages->values(block, i, fitted);
        const vfloat weighted = cost[i] * x[i];
        energy = v_fma(weighted, x[i], energy);
        overlap = v_fma(weighted, fitted[i % SPAN], overlap);
    }
    const vfloat gain = 1 + share * v_clamp(v_ratio(energy - overlap, overlap), -0.5F, 0.5F);
    scale_block(block, gain);
}

INLINE void quantize_block(const Panel *panel, const vfloat *x, const float *cost, Block *block) {
    const Stages *stages = all_stages[panel->type];
    const Tuning *tuning = stages->tuning;
    if (stages->round && !panel->weighted) {
        stages->round(x, block);
        return;
    }
    stages->fit(x, cost, tuning, tuning->limits[panel->effort], block);
    stages->assign(x, cost, 0, stages->format->weights, block);
    if (tuning->unshrink > 0)
        unshrink(stages, tuning->unshrink, x, cost, block);
}

static void quantize_keeping_grids(const Panel *panel, const vfloat *x, const float *cost, Block *block) {
    const Stages *stages = all_stages[panel->type];
    Grid grid;
    const GridLanes lanes = SIMD_NAME(grid_find)(stages->format, x, &grid);
    if (lanes.on_grid != (1U << LANES) - 1)
        quantize_block(panel, x, cost, block);
    SIMD_NAME(grid_encode)(stages, x, cost, &grid, block);
}

// Returns the lanes that cannot be encoded.
INLINE unsigned encode_block(const Panel *panel, const float *from, Rows rows, const float *cost, Block *block) {
    const Format *format = all_stages[panel->type]->format;
    vfloat x[MAX_BLOCK_WEIGHTS];
    const vfloat energy = load_columns(from, rows, format->weights, x);
    const unsigned out_of_range = v_lanes_beyond(energy, MAX_BLOCK_ENERGY);
    if (out_of_range)
        return out_of_range;
    block->scale = block->offset = vi_set(0);
    if (panel->keeps_grids && format_holds_grids(format))
        quantize_keeping_grids(panel, x, cost, block);
    else
        quantize_block(panel, x, cost, block);
    return overflowed_lanes(block);
}

static const float *encode(const Panel *panel) {
    const TypeTraits *traits = type_traits(panel->type);
    Block block;
    for (size_t row = 0; row < panel->rows; row += LANES) {
        const size_t last = min_u64(LANES, panel->rows - row) - 1;
        uint8_t *to = panel->encoded + row * panel->byte_stride;
        for (size_t column = 0; column < panel->columns; column += traits->block_weights, to += traits->block_bytes) {
            const float *from = panel->values + row * panel->value_stride + column;
            const unsigned bad_lanes =
                encode_block(panel, from, (Rows){panel->value_stride, last}, panel->cost + column, &block);
            if (bad_lanes)
                return from + (size_t)__builtin_ctz(bad_lanes) * panel->value_stride;
            all_stages[panel->type]->pack(&block, to, (Rows){panel->byte_stride, last});
        }
    }
    return NULL;
}

static GridCount count_grid_blocks(TensorType type, const float *values, size_t blocks) {
    const Format *format = all_stages[type]->format;
    GridCount count = {0};
    for (size_t first = 0; first < blocks && format_holds_grids(format); first += LANES) {
        const Rows rows = {.stride = (size_t)format->weights, .last = min_u64(LANES, blocks - first) - 1};
        vfloat x[MAX_BLOCK_WEIGHTS];
        load_columns(values + first * rows.stride, rows, format->weights, x);

        Grid grid;
        const GridLanes lanes = SIMD_NAME(grid_find)(format, x, &grid);
        const unsigned real_lanes = (2U << rows.last) - 1;
        count.varied += (size_t)__builtin_popcount(lanes.varied & real_lanes);
        count.on_grid += (size_t)__builtin_popcount(lanes.on_grid & real_lanes);
    }
    return count;
}

static void decode_lanes(const Stages *stages, const uint8_t *from, bool streaming, float *to) {
    Block block;
    stages->unpack(from, &block);
    for (int first = 0; first < stages->format->weights; first += SPAN) {
        vfloat x[SPAN];
        stages->values(&block, first, x);
        if (streaming)
            store_span(x, first, stages->format->weights, true, to);
        else
            store_span(x, first, stages->format->weights, false, to);
    }
}

// Consecutive blocks share the lanes. The last few go through padded copies, since unpacking reads ahead.
static void decode(TensorType type, const uint8_t *encoded, float *values, size_t blocks) {
    const size_t bytes = type_traits(type)->block_bytes, weights = type_traits(type)->block_weights;
    // Output that no cache could keep goes straight to memory, which spares reading it first.
    const bool streaming = blocks * weights * sizeof(float) >= 8 * MIB && (uintptr_t)values % 64 == 0;
    for (size_t first = 0; first < blocks; first += LANES) {
        if ((blocks - first) * bytes >= LANES * bytes + sizeof(vfloat)) {
            decode_lanes(all_stages[type], encoded + first * bytes, streaming, values + first * weights);
            continue;
        }
        const size_t count = min_u64(LANES, blocks - first);
        uint8_t padded[sizeof(vint) * (MAX_BLOCK_WORDS + 1)];
        float decoded[LANES * MAX_BLOCK_WEIGHTS];
        memcpy(padded, encoded + first * bytes, count * bytes);
        memset(padded + count * bytes, 0, (LANES - count) * bytes + sizeof(vfloat));
        decode_lanes(all_stages[type], padded, false, decoded);
        memcpy(values + first * weights, decoded, count * weights * sizeof(float));
    }
    if (streaming)
        v_stream_end();
}

static void rescale(TensorType type, uint8_t *encoded, const float *factors, size_t blocks) {
    const size_t bytes = type_traits(type)->block_bytes;
    for (size_t first = 0; first < blocks; first += LANES) {
        const size_t count = min_u64(LANES, blocks - first);
        uint8_t padded[sizeof(vint) * (MAX_BLOCK_WORDS + 1)] = {0};
        Block block = {0};
        vfloat gain = v_set(1);
        memcpy(&gain, factors + first, count * sizeof(float));
        all_stages[type]->unpack(memcpy(padded, encoded + first * bytes, count * bytes), &block);
        scale_block(&block, gain);
        all_stages[type]->pack(&block, padded, (Rows){bytes, LANES - 1});
        memcpy(encoded + first * bytes, padded, count * bytes);
    }
}

const BlockKernels SIMD_NAME(block_kernels) = {can_decode, can_encode, has_plain_rounding, encode,
                                               decode,     rescale,    count_grid_blocks};

// The way from a Hessian to its factors.
#include "calibrate/hessian.h"

#include "base/numbers.h"

#include <assert.h>
#include <math.h>

// Rounding can spoil a Hessian that is nearly singular. It is then tried again with more damping.
#define RETRY_GROWTH 10
#define LEAST_RETRY_DAMPING 1e-6
#define MOST_RETRY_DAMPING 1e9

#define LEAST_MEAN_DIAGONAL 1e-30 // for a Hessian of zeros
#define LOGARITHM_OFFSET 1e-6     // of the mean diagonal, so that a zero has a logarithm

#define NOT_FINITE "its statistics are not finite; the model is damaged"

enum {
    LARGEST_SERIAL_SIZE = 256,
    TILE = 32,        // act-order keeps groups together, so a tile of positions reads few cache lines
    ROW_PADDING = 16, // rows that lie a power of two apart would compete for the same cache sets
};

// The floor follows the geometric mean, since a few outlier channels would set the arithmetic one.
static void floor_diagonal(const float *hessian, size_t size, double mean, double floor, double *diagonal) {
    double mean_logarithm = 0;
    for (size_t i = 0; i < size; i++)
        mean_logarithm += log(hessian[i * size + i] + LOGARITHM_OFFSET * mean) / (double)size;
    for (size_t i = 0; i < size; i++)
        diagonal[i] = hessian[i * size + i] + floor * exp(mean_logarithm);
}

static void gather_tile(const float *hessian, const FactoredHessian *factored, size_t top, size_t left) {
    const size_t size = factored->ldl.size;
    const float scale = (float)(1 / factored->mean_diagonal);
    for (size_t i = top; i < min_u64(top + TILE, size); i++) {
        const size_t row = factored->order[i];
        float *out = ldl_at(&factored->ldl, i, 0);
        for (size_t j = left; j < min_u64(left + TILE, i); j++) {
            const size_t column = factored->order[j];
            out[j] = hessian[max_u64(row, column) * size + min_u64(row, column)] * scale;
        }
    }
}

// Puts the damped Hessian's lower triangle where its factors will be: in act-order, and divided by its mean diagonal.
static void fill_damped(const float *hessian, const double *diagonal, double relative_damping,
                        const FactoredHessian *factored, int threads) {
    const size_t size = factored->ldl.size;
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (size > LARGEST_SERIAL_SIZE)
    for (size_t top = 0; top < size; top += TILE)
        for (size_t left = 0; left <= top; left += TILE)
            gather_tile(hessian, factored, top, left);

    for (size_t i = 0; i < size; i++)
        *ldl_at(&factored->ldl, i, i) =
            (float)(diagonal[factored->order[i]] * (1 + relative_damping) / factored->mean_diagonal);
}

static bool factor_with_retries(const float *hessian, const double *diagonal, double relative_damping,
                                const Execution *execution, const FactoredHessian *factored, Error *error) {
    while (relative_damping <= MOST_RETRY_DAMPING) {
        bool positive = false;
        fill_damped(hessian, diagonal, relative_damping, factored, execution->threads);
        TRY(block_ldl_factor(&factored->ldl, execution, &positive, error));
        if (positive)
            return true;
        relative_damping = fmax(RETRY_GROWTH * relative_damping, LEAST_RETRY_DAMPING);
    }
    FAIL(error, NOT_FINITE);
}

// `factored` comes with its structure, size and panel.
static bool factor(Arena *arena, Scratch *room, const float *hessian, Damping damping, const Execution *execution,
                   FactoredHessian *factored, Error *error) {
    BlockLdl *ldl = &factored->ldl;
    const size_t size = ldl->size;
    double mean = 0;
    for (size_t i = 0; i < size; i++)
        mean += hessian[i * size + i] / (double)size;
    if (!isfinite(mean))
        FAIL(error, NOT_FINITE);
    factored->mean_diagonal = fmax(mean, LEAST_MEAN_DIAGONAL);

    ldl->stride = size + ROW_PADDING;
    const size_t bytes = size * ldl->stride * sizeof(float);
    TRY(ldl->values = room ? scratch_reserve(room, bytes, error) : arena_allocate(arena, 1, bytes, error));
    TRY(factored->error_cost = ARENA_NEW(arena, float, size, error));
    double *diagonal = ARENA_NEW(arena, double, size, error);
    TRY(diagonal);

    damping = damping_for(hessian, size, damping);
    floor_diagonal(hessian, size, factored->mean_diagonal, damping.floor, diagonal);
    TRY(factored->order = act_order(arena, diagonal, size, factored->structure, error));
    TRY(factor_with_retries(hessian, diagonal, damping.relative, execution, factored, error));

    for (size_t i = 0; i < size; i++) {
        const double pivot = *ldl_at(ldl, i, i);
        factored->error_cost[factored->order[i]] =
            (float)(factored->mean_diagonal / pow(pivot, 2) / (1 + damping.relative));
    }
    return true;
}

bool hessian_factor(Arena *arena, Scratch *room, const float *hessian, size_t size, Damping damping,
                    BlockStructure structure, const Execution *execution, FactoredHessian *factored, Error *error) {
    assert(PANEL_COLUMNS % structure.block == 0);
    *factored = (FactoredHessian){.ldl = {.size = size, .panel = PANEL_COLUMNS}, .structure = structure};
    return factor(arena, room, hessian, damping, execution, factored, error);
}

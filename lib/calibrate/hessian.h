// Damps, orders and factors a Hessian for GPTQ error feedback. Both Kronecker factors go through here: that of a
// matrix's inputs, which is GPTQ's own Hessian, and that of the gradients at its outputs.
#pragma once

#include "calibrate/act_order.h"
#include "calibrate/block_ldl.h"
#include "calibrate/damping.h"

typedef struct {
    uint32_t *order; // act-order: the index at each position; rounding starts from the last
    BlockLdl ldl;    // of the damped H over its mean diagonal, by position
    // By index: what a squared error there costs once the positions before it have made up for it, in H's units.
    // This is the 1 / inverse(H)[k][k] of Optimal Brain Surgeon, over the positions up to k.
    float *error_cost;
    double mean_diagonal;
    BlockStructure structure; // which the order keeps
} FactoredHessian;

// The columns that the encoders round at once, and the rows of a tile. Errors pass between such panels by GEMM.
enum { PANEL_COLUMNS = 256 };

// Reads only the lower triangle of `hessian`. `room` is optional, and holds `ldl` in place of the arena.
bool hessian_factor(Arena *arena, Scratch *room, const float *hessian, size_t size, Damping damping,
                    BlockStructure structure, const Execution *execution, FactoredHessian *factored, Error *error);

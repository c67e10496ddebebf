// Runs the text through a step, and sums the Hessians of some inputs and their errors against the original model.
#pragma once

#include "calibrate/hidden_states.h"

// The matrices of a step that read the same input, such as Q, K and V, and so share a Hessian.
typedef struct {
    size_t tensors[MAX_USES], count;
    size_t first_use;     // the first one's place among a pass's uses
    bool writes_residual; // its output is added to the residual stream as it is

    // An up projection among them, whose G is derived from that of its down projection.
    bool derives;
    size_t up, up_use, down;
} InputGroup;

// The sums that GptqMatrix describes, with the tokens weighted.
typedef struct {
    const InputGroup *group;
    Span experts;    // those that are gathered; a dense matrix is one expert
    double *tokens;  // by expert
    float *hessians; // by expert
    float *slopes;   // if the group derives a G: the sum of s s' over the tokens that were measured
    float *input_error, *output_error;
    const float *root_weights; // sqrt(w) by position in a chunk; NULL if all count alike
} InputHessian;

// `sums` comes with its group, its experts and Hessians of zeros.
bool input_hessian_start(Arena *arena, const Calibration *calibration, InputHessian *sums, Error *error);
// One pass over the text. Where that computes most of the original's step anyway, it also advances the original.
bool input_hessians_gather(Step *step, const InputHessian *sums, size_t count, Error *error);

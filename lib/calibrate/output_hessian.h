// Finds and factors a matrix's G, the Hessian of its outputs.
#pragma once

#include "calibrate/gptq.h"
#include "calibrate/input_hessian.h"

// Gives `matrix` its `outputs`, if `tensor` has any. It is one of the group that `sums` were gathered for, whose slopes
// are spoilt. The factors last until the arena is freed, or this is called again.
bool output_hessian_factor(Arena *arena, Step *step, const InputHessian *sums, size_t tensor, GptqMatrix *matrix,
                           Error *error);

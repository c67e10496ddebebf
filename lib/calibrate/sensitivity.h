// How an error in each matrix reaches the predictions. It does not depend on any target, so it is saved for reuse.
//
// With x a matrix's input and g the gradient at its output, for a loss whose expected square is the Fisher information
// of the model's own predictions, an error E costs half the mean of (g' E x)^2 in KL divergence.
#pragma once

#include "calibrate/backward.h"
#include "calibrate/refit.h"

enum { OUTPUT_BLOCK = 768 }; // the most rows that share a covariance of gradients

// Where one matrix's floats lie in the file. Counts of zero mean that it has no such part.
typedef struct {
    size_t columns, rows, experts;
    Blocks inputs,
        outputs;   // sums of |g|^2 x x' and of g g'; an end of the model has all of the first and none of the second
    uint64_t sums; // those two; or for experts, the diagonal of the first for each
    uint64_t token_weights; // |g|^2
    uint64_t importance;    // for each column: the divergence for a squared error, after feedback
} SensitivityPart;

typedef struct {
    Chunks chunks;
    SensitivityPart *parts; // by tensor
    uint64_t size;
    WorkFile *file;
} Sensitivity;

bool sensitivity_lay_out(Arena *arena, const Network *network, Chunks chunks, Sensitivity *sensitivity, Error *error);
// Fills the file, which has been started. The arena keeps what the pass needed.
bool sensitivity_measure(Arena *arena, const Sensitivity *sensitivity, Network *network, gk_graph *graph,
                         Progress *progress, Error *error);

static inline size_t part_input_floats(const SensitivityPart *part) {
    return part->inputs.size ? blocks_floats(part->inputs) : part->columns * part->experts;
}

static inline size_t part_output_floats(const SensitivityPart *part) {
    return part->outputs.size ? blocks_floats(part->outputs) : 0;
}
float *sensitivity_read(Arena *arena, const Sensitivity *sensitivity, uint64_t offset, size_t count, Error *error);
// Turns a matrix's sums into its importance.
bool sensitivity_summarise(const Sensitivity *sensitivity, size_t tensor, Worker *worker);

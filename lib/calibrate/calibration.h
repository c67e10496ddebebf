// Quantizes a network step by step. Two streams of states run side by side, the original model's and the quantized
// model's, and each matrix is fitted to turn the second into the first.
#pragma once

#include "calibrate/sensitivity.h"

// The file holds a record of progress, then the tensors that calibration makes.
typedef struct {
    const Model *target; // the same tensors as the network's, in the types that they are to have
    uint64_t *offsets;   // by tensor; 0 for one that is not in the file
    uint64_t size;
    WorkFile *file;
} Calibrated;

typedef struct {
    Network *original, *quantized; // the second starts as the first, and ends as the result
    gk_graph *graph;
    Chunks chunks;
    Effort effort;
    const Sensitivity *sensitivity;
    const Calibrated *result;
    WorkFile *states;
    Progress *progress;
    bool goes_on; // more work follows, so the end is recorded too
} Calibration;

// In steps forward.
enum { CALIBRATION_WORK = 4 };
#define EXPERT_COVARIANCE_BYTES (512 * MIB)

// Makes room for every matrix that is to be quantized, and with `vectors` for every F32 vector of weights.
bool calibrated_lay_out(Arena *arena, const Network *network, const Model *target, const Sensitivity *sensitivity,
                        bool vectors, Calibrated *result, Error *error);
const Tensor *calibrated_tensor(Arena *arena, const Calibrated *result, size_t tensor, Error *error);
uint64_t calibration_state_bytes(const Network *network, Chunks chunks);
// Goes on from the step that the result's record names. The record is brought up to date now and then, and on failure.
bool calibration_run(Arena *arena, const Calibration *calibration, Error *error);

// Clears the record, so that a later run starts again.
bool calibration_forget(const Calibration *calibration, Error *error);

// For the files that carry it out.

// A step reads the states in one slot of the file and writes those in another.
typedef struct {
    const Calibration *calibration;
    size_t number, from, to;
    float *states[2]; // the slice's, for each stream
    bool original_done;
} Step;

enum { ORIGINAL, QUANTIZED };

// Reads a stream's states for the slice that starts at chunk `first`, and builds the step on them.
gk_tensor *step_build(const Step *step, int stream, size_t first, Pass *pass, Error *error);
// Writes a result that has been computed to the step's other slot.
bool step_store(const Step *step, int stream, size_t first, const gk_tensor *result, Error *error);
// Quantizes the matrices that share the input of use `leader`.
bool stage_quantize(Step *step, const Use *uses, size_t use_count, size_t leader, Error *error);
// From the sensitivities alone, since nothing comes before it.
bool embedding_quantize(const Calibration *calibration, Error *error);

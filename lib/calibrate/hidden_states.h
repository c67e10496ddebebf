// The hidden states of the original model, and of the quantized one where that runs too, for the whole text. They stay
// in a file, and pass through a step a slice at a time.
#pragma once

#include "calibrate/calibration.h"
#include "network/steps.h"

typedef enum { ORIGINAL, QUANTIZED, SIDE_COUNT } Side;

// A slot holds both sides' states. That of the last checkpoint is never written, so work alternates between the others.
enum { STATE_SLOTS = 3 };

typedef struct {
    const Calibration *calibration;
    size_t number;
    size_t read_slot, write_slot;
    size_t slice_chunks;
    float *residuals[SIDE_COUNT];              // room for one slice's
    LayerStates shared_kv[SIDE_COUNT];         // the same
    Scratch hessians, factors, output_factors; // fresh memory for each step would cost page faults
    bool original_advanced;                    // its results were stored on the way
} Step;

uint64_t hidden_state_bytes(const Network *network, Chunks chunks, Method method);
// Makes a step's buffers, which serve all steps. The step must last as long as the arena.
bool step_start(Arena *arena, const Calibration *calibration, Step *step, Error *error);
// Reads one side's states for the slice that starts at chunk `first`, and builds the step on them.
gk_tensor *step_build(const Step *step, Side side, size_t first, Pass *pass, Error *error);
// Checks and writes a slice's result, once it and the pass's stores are computed.
bool step_store(const Step *step, Side side, size_t first, const gk_tensor *result, Error *error);
// Builds, computes and stores every slice.
bool step_advance(const Step *step, Side side, Error *error);

// Has a model write its own text, from fixed seeds.
#pragma once

#include "execution/progress.h"
#include "generate/sequence.h"
#include "generate/waves.h"

// Each has its own seeds, so that no model is judged on the text that it was calibrated on.
typedef enum { PURPOSE_CALIBRATION, PURPOSE_EVALUATION } Purpose;

typedef struct {
    Network *network; // its own, for short sequences
    Script script;
    Purpose purpose;
    Chunks chunks; // receives the tokens
    Waves waves;
} Generator;

// Told after each wave how many sequences are done. The function is optional.
typedef struct {
    bool (*after_wave)(void *context, size_t sequences_done, Error *error);
    void *context;
} WaveHook;

// Checks all that can be checked without reading weights. `generator` comes with its purpose and its chunks.
bool generator_open(Arena *arena, const Network *model, Tokenizer *tokenizer, uint64_t memory_limit, Isa isa,
                    Generator *generator, Error *error);
// What progress gains for the sequences from `first` on: one for each token and step.
uint64_t generator_work(const Generator *generator, size_t first);
// Fills the chunks, from the sequence with the number `first` on.
bool generator_run(const Generator *generator, size_t first, WaveHook hook, Progress *progress, Error *error);

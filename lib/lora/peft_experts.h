// Brings PEFT's two ways of adapting experts into the stacked form.
#pragma once

#include "lora/adapter.h"

// Stacks one change for each expert. An expert without factors gets zeros.
bool experts_stack(Arena *arena, const Change *experts, uint64_t count, Change *stacked, Error *error);

typedef struct {
    uint64_t experts;
    uint64_t part, parts; // which to keep, where each expert has several, as a gate and an up projection
    bool transposed;      // the factors multiply to the transpose of each expert's change
    bool alternating;     // the parts take turns
} FusedLayout;

// From the factors of a parameter that holds all the experts.
bool experts_unfuse(Arena *arena, FusedLayout layout, Change *change, Error *error);

// Brings PEFT's two ways of adapting experts into the stacked form.
#pragma once

#include "lora/adapter.h"

// Stacks one change for each expert. An expert without factors gets zeros.
bool experts_stack(Arena *arena, const Change *experts, uint64_t count, Change *stacked, Error *error);
// From the factors of a parameter that holds all the experts. Where each expert has several `parts`, as a gate and an
// up projection, it keeps one.
bool experts_unfuse(Arena *arena, uint64_t count, uint64_t part, uint64_t parts, Change *change, Error *error);

// Tells the user which grids an output keeps, and which types would keep the others.
#pragma once

#include "base/notes.h"
#include "recipe/recipe.h"

// `model` has its new types, and `output` is how the notes name it.
bool grid_notes_add(const Model *model, const Decision *decisions, const TensorGrid *grids, const char *output,
                    Notes *notes, Error *error);

// Chooses the type that each tensor should get, before any fallback.
#pragma once

#include "recipe/recipe.h"

// Fills each decision's source type, wanted type and reason. Notes the options and rules that had no effect.
bool choose_types(Arena *arena, const Model *model, const Preset *preset, const RecipeOptions *options,
                  bool has_imatrix, Decision *decisions, Notes *notes, Error *error);

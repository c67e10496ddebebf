// From the way in which transformers stores a tensor to llama.cpp's.
#pragma once

#include "import/architecture.h"

// The sizes that transforms depend on. They come from a model's metadata, so a GGUF can be an adapter's base.
typedef struct {
    uint64_t head, heads;
    uint64_t linear_head, linear_heads, linear_key_heads;
    uint64_t value_head; // in latent attention
    uint64_t patch;
} Layout;

Layout layout_of(const Model *model);
// For a weight or a bias. A matrix keeps its type.
const Tensor *transform_apply(Arena *arena, Transform transform, const Layout *layout, const Tensor *stored,
                              Error *error);
// For a change of left * right to the weight. DoRA's magnitudes, one for each row, are optional.
bool transform_factors(Arena *arena, Transform transform, const Layout *layout, const Tensor **left,
                       const Tensor **right, const Tensor **magnitudes, Error *error);

// Weights that are stored quantized: FP8, GPTQ, AWQ, compressed-tensors and bitsandbytes.
#pragma once

#include "import/checkpoint.h"

typedef struct {
    Arena *arena;
    const Checkpoint *checkpoint;
    const struct Method *method; // NULL for plain weights
    const cJSON *settings;       // the config's quantization_config
    TensorType float_type;       // the model's own, to which decoded weights are rounded
    Error *error;
} WeightReader;

// Refuses a method, or a setting of one, that is not supported.
bool weight_reader_start(WeightReader *reader);
// The float weight of a module such as "layers.0.mlp.up_proj", which should have the given shape, and its file.
// Gives NULL, and succeeds, if the checkpoint has none.
bool weight_reader_take(const WeightReader *reader, const char *module, Shape shape, const Tensor **weight,
                        const InputFile **file);
// Some quantizers store a bias of zeros for every module. Any other bias stays unused.
bool weight_reader_skip_zero_bias(const WeightReader *reader, const char *module);

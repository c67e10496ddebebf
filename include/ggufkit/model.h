// Reads a model's metadata and tensors. An open model may be read by several threads at once.
#ifndef GGUFKIT_MODEL_H
#define GGUFKIT_MODEL_H

#include <ggufkit/base.h>

GK_BEGIN_API

typedef struct gk_model gk_model;

// `path` is a GGUF, any shard of a set, or a Hugging Face folder, which reads as its conversion. NULL on failure.
gk_model *gk_model_open(const char *path, gk_error *error);
// Every pointer that came from the model ends here.
void gk_model_close(gk_model *model);

// The ids of GGUF.
typedef enum {
    GK_VALUE_U8,
    GK_VALUE_I8,
    GK_VALUE_U16,
    GK_VALUE_I16,
    GK_VALUE_U32,
    GK_VALUE_I32,
    GK_VALUE_F32,
    GK_VALUE_BOOL,
    GK_VALUE_STRING,
    GK_VALUE_ARRAY,
    GK_VALUE_U64,
    GK_VALUE_I64,
    GK_VALUE_F64
} gk_value_type;

typedef struct {
    gk_value_type type;
    gk_value_type element_type; // of an array
    uint64_t count;             // of an array
    const char *bytes;          // as stored: little-endian and unaligned. For a string its text, with no zero after it
    size_t size;
} gk_value;

// The key at `index` in the stored order, or NULL past the last.
const char *gk_model_key(const gk_model *model, size_t index);
// False if there is no such key.
bool gk_model_value(const gk_model *model, const char *key, gk_value *value);
// Any number or boolean; NaN for a string or an array. A 64-bit integer is exact only in `bytes`.
double gk_value_number(gk_value value);
// Takes the first element off an array. False if none is left.
bool gk_value_next(gk_value *array, gk_value *element);

typedef struct {
    const char *name;
    gk_type type;
    size_t rank;
    const uint64_t *sizes;  // `rank` of them, the row length first
    uint64_t rows, columns; // with all dimensions after the first stacked
} gk_tensor_info;

// False past the last.
bool gk_model_tensor(const gk_model *model, size_t index, gk_tensor_info *info);
// Reads rows of the named tensor as `type`, which is GK_F32 or the tensor's own.
bool gk_model_read(const gk_model *model, const char *name, uint64_t first_row, uint64_t rows, gk_type type, void *out,
                   gk_error *error);

GK_END_API
#endif

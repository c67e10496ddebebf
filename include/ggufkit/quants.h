// Turns floats into any tensor type and back. The bytes are those that the tools write, on every machine.
#ifndef GGUFKIT_QUANTS_H
#define GGUFKIT_QUANTS_H

#include <ggufkit/base.h>

GK_BEGIN_API

// `columns` must be whole blocks, and `encoded` needs rows * gk_type_bytes(type, columns) bytes.
// `importance` is NULL, or has a number of at least 0 for each column. Progress counts values.
// Fails on a value that is not finite or that the type cannot hold.
bool gk_quantize(gk_type type, const float *values, size_t rows, size_t columns, const float *importance, void *encoded,
                 const gk_options *options, gk_error *error);
// `count` must be whole blocks.
bool gk_dequantize(gk_type type, const void *encoded, size_t count, float *values, const gk_options *options,
                   gk_error *error);

GK_END_API
#endif

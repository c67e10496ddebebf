// The dimensions of a tensor, row length first.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MAX_RANK 8

typedef struct {
    uint32_t rank; // as stored: trailing dimensions of 1 count
    uint64_t sizes[MAX_RANK];
} Shape;

static inline uint64_t shape_size(const Shape *shape, uint32_t axis) {
    return axis < shape->rank ? shape->sizes[axis] : 1;
}
static inline uint64_t shape_columns(const Shape *shape) { return shape_size(shape, 0); }
// The rows of all the matrices that the shape stacks.
uint64_t shape_rows(const Shape *shape);
static inline uint64_t shape_weights(const Shape *shape) { return shape_columns(shape) * shape_rows(shape); }
// The rank without trailing dimensions of 1.
uint32_t shape_used_rank(const Shape *shape);
// Whether the bytes of any type can be counted without overflow.
bool shape_is_possible(const Shape *shape);
bool shape_equals(const Shape *a, const Shape *b);

typedef struct {
    char text[24 * MAX_RANK];
} ShapeText;
ShapeText shape_text(const Shape *shape);

// The dimensions of a tensor.
#include "gguf/shape.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <stdio.h>

uint64_t shape_rows(const Shape *shape) {
    uint64_t rows = 1;
    for (uint32_t axis = 1; axis < shape->rank; axis++)
        rows *= shape->sizes[axis];
    return rows;
}

uint32_t shape_used_rank(const Shape *shape) {
    uint32_t rank = shape->rank;
    while (rank && shape->sizes[rank - 1] == 1)
        rank--;
    return rank;
}

bool shape_is_possible(const Shape *shape) {
    uint64_t most_bytes = 8;
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        if (!checked_multiply(most_bytes, max_u64(shape->sizes[axis], 1), &most_bytes))
            return false;
    return true;
}

bool shape_equals(const Shape *a, const Shape *b) {
    for (uint32_t axis = 0; axis < MAX_RANK; axis++)
        if (shape_size(a, axis) != shape_size(b, axis))
            return false;
    return true;
}

ShapeText shape_text(const Shape *shape) {
    ShapeText text = {"scalar"};
    size_t length = 0;
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(text.text + length, sizeof text.text - length, "%s%" PRIu64, axis ? "x" : "",
                                   shape->sizes[axis]);
    return text;
}

// Transposes a matrix.
#include "tensor/ops.h"

#include "base/numbers.h"
#include "tensor/worker.h"

// A tile of the output is a strip of the input's columns. Reading fewer at once would be all system calls.
enum { STRIP_WIDTH = 256, SQUARE = 16 };

static bool compute_transpose(const Tensor *tensor, Rect rect, void *out, Worker *worker) {
    // The strip is widened to whole blocks, in case the input is quantized.
    const uint64_t first = rect.row / MAX_BLOCK_WEIGHTS * MAX_BLOCK_WEIGHTS;
    const uint64_t width = min_u64(round_up(rect.row + rect.rows, MAX_BLOCK_WEIGHTS), tensor_rows(tensor)) - first;
    const float *strip = tensor_pull(tensor->inputs[0], (Rect){rect.column, rect.columns, first, width}, worker);
    TRY(strip);
    strip += rect.row - first;
    float *values = out;
    for (uint64_t start = 0; start < rect.columns; start += SQUARE)
        for (uint64_t row = 0; row < rect.rows; row++)
            for (uint64_t column = start; column < min_u64(start + SQUARE, rect.columns); column++)
                values[row * rect.columns + column] = strip[column * width + row];
    return true;
}

const Tensor *tensor_transpose(Arena *arena, const Tensor *input, Error *error) {
    static const Op op = {"transpose", compute_transpose};
    const Tensor *values = tensor_decode(arena, input, error);
    TRY(values);
    if (shape_used_rank(&input->shape) > 2)
        FAIL(error, "cannot transpose a tensor of shape %s", shape_text(&input->shape).text);
    const Shape shape = {2, {tensor_rows(input), tensor_columns(input)}};
    return tensor_new(arena, sizeof(Tensor), (Tensor){&op, TYPE_F32, shape, {values}, STRIP_WIDTH}, error);
}

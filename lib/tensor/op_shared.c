// Lets several graphs share one computation of each tile.
#include "tensor/ops.h"

#include "tensor/worker.h"

#include <string.h>

static bool compute_shared(const Tensor *tensor, Rect rect, void *out, Worker *worker) {
    const size_t size = type_bytes(tensor->type, rect_weights(rect));
    if (worker->remembered.tensor == tensor && memcmp(&worker->remembered.rect, &rect, sizeof rect) == 0) {
        memcpy(out, worker->remembered.buffer.bytes, size);
        return true;
    }
    TRY(tensor_compute(tensor->inputs[0], rect, out, worker));
    TRY(scratch_reserve(&worker->remembered.buffer, size, worker->error));
    memcpy(worker->remembered.buffer.bytes, out, size);
    worker->remembered.tensor = tensor;
    worker->remembered.rect = rect;
    return true;
}

const Tensor *tensor_shared(Arena *arena, const Tensor *input, Error *error) {
    static const Op op = {NULL, compute_shared};
    return input ? tensor_new(arena, sizeof(Tensor), (Tensor){&op, input->type, input->shape, {input}}, error) : NULL;
}

// Lets several graphs share one computation of each tile.
#include "tensor/ops.h"

#include "tensor/worker.h"

#include <string.h>

static bool compute_shared(const Tensor *tensor, Rect rect, void *out, Worker *worker) {
    const size_t size = type_bytes(tensor->type, rect_weights(rect));
    Remembered *memory = worker_recall(worker, tensor, rect);
    if (memory->tensor) {
        memcpy(out, memory->buffer.bytes, size);
        return true;
    }
    TRY(tensor_compute(tensor->inputs[0], rect, out, worker));
    memory->rect = rect; // the input may have used the same place
    TRY(scratch_reserve(&memory->buffer, size, worker->error));
    memcpy(memory->buffer.bytes, out, size);
    memory->tensor = tensor;
    return true;
}

const Tensor *tensor_shared(Arena *arena, const Tensor *input, Error *error) {
    static const Op op = {NULL, compute_shared};
    return input ? tensor_new(arena, sizeof(Tensor), (Tensor){&op, input->type, input->shape, {input}}, error) : NULL;
}

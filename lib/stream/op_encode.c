// Ops that change a tensor's type, or check its values.
#include "stream/ops.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <math.h>

static bool compute_decode(const Tensor *tensor, Rect rect, void *out, Worker *worker) {
    const Tensor *input = tensor->inputs[0];
    const void *encoded = tensor_pull(input, rect, worker);
    TRY(encoded);
    quant_decode(worker->isa, input->type, encoded, out, rect_weights(rect));
    return true;
}

const Tensor *tensor_decode(Arena *arena, const Tensor *input, Error *error) {
    static const Op op = {"decode", compute_decode};
    if (!input || input->type == TYPE_F32)
        return input;
    if (!type_can_decode(input->type))
        FAIL(error, "%s values cannot be read as floats", type_name(input->type));
    return tensor_new(arena, sizeof(Tensor), (Tensor){&op, TYPE_F32, input->shape, {input}}, error);
}

bool fail_on_value(Rect rect, size_t index, float value, TensorType type, Error *error) {
    error_set(error, ERROR_FAILED, "row %" PRIu64 ", column %" PRIu64, rect.row + index / rect.columns,
              rect.column + index % rect.columns);
    if (isfinite(value))
        error_append(error, " holds %g, which is too large for %s; give this tensor a wider type, such as BF16", value,
                     type_name(type));
    else
        error_append(error, " holds %s; the source model is damaged", isnan(value) ? "NaN" : "an infinity");
    return false;
}

enum { PARAMETER_EFFORT, PARAMETER_KEEPS_GRIDS };

typedef struct {
    Tensor tensor;
    Difference *measured;
    const Tensor *before;
    Survival *survival;
    bool is_exact;
} EncodedTensor;

// The rectangle lies within rows that share their importance.
static bool encode_rows(const EncodedTensor *node, Rect rect, uint64_t importance_row, const float *values, void *out,
                        Worker *worker) {
    EncodeTask task = {.type = node->tensor.type,
                       .effort = (Effort)node->tensor.parameters[PARAMETER_EFFORT],
                       .values = values,
                       .rows = rect.rows,
                       .columns = rect.columns,
                       .encoded = out,
                       .keeps_grids = node->tensor.parameters[PARAMETER_KEEPS_GRIDS]};
    const Tensor *importance = node->tensor.inputs[1];
    if (importance)
        TRY(task.importance = tensor_pull(importance, (Rect){importance_row, 1, rect.column, rect.columns}, worker));
    size_t bad = 0;
    return quant_encode(worker->isa, &task, &bad) || fail_on_value(rect, bad, values[bad], task.type, worker->error);
}

// The first sixteenth of the tile's rows stands for all of them.
static bool sample_survival(const EncodedTensor *node, Rect rect, const float *exact, const void *encoded,
                            Worker *worker) {
    rect.rows = divide_up(rect.rows, 16);
    const size_t count = rect_weights(rect);
    const float *before = tensor_pull(node->before, rect, worker);
    float *written = before ? worker_scratch(worker, count * sizeof(float)) : NULL;
    TRY(written);
    quant_decode(worker->isa, node->tensor.type, encoded, written, count);
    survival_add(node->survival, before, exact, written, count);
    return true;
}

static bool measure(const EncodedTensor *node, Rect rect, const float *values, const void *out, Worker *worker) {
    if (node->measured) {
        float *decoded = worker_scratch(worker, rect_weights(rect) * sizeof(float));
        TRY(decoded);
        quant_decode(worker->isa, node->tensor.type, out, decoded, rect_weights(rect));
        difference_add(node->measured, values, decoded, rect_weights(rect));
    }
    return !node->before || sample_survival(node, rect, values, out, worker);
}

static bool compute_encode(const Tensor *tensor, Rect rect, void *out, Worker *worker) {
    const EncodedTensor *node = (const EncodedTensor *)tensor;
    const float *values = tensor_pull(tensor->inputs[0], rect, worker);
    TRY(values);
    const uint64_t shared_rows = tensor_rows(tensor) / (tensor->inputs[1] ? tensor_rows(tensor->inputs[1]) : 1);
    const size_t in_use = worker->scratch_in_use;
    for (uint64_t done = 0; done < rect.rows; worker->scratch_in_use = in_use) {
        const uint64_t row = rect.row + done, skipped = done * rect.columns;
        const Rect part = {row, min_u64(rect.rows - done, shared_rows - row % shared_rows), rect.column, rect.columns};
        TRY(encode_rows(node, part, row / shared_rows, values + skipped,
                        (char *)out + type_bytes(tensor->type, skipped), worker));
        done += part.rows;
    }
    return measure(node, rect, values, out, worker);
}

static const Op encode_op = {"encode", compute_encode};

const Tensor *tensor_encode(Arena *arena, const Tensor *input, Encoding encoding, Error *error) {
    const Tensor *values = tensor_decode(arena, input, error), *importance = encoding.importance;
    TRY(values);
    if (!type_can_encode(encoding.type) || !type_fits(encoding.type, tensor_columns(input)))
        FAIL(error, "rows of %" PRIu64 " cannot be written as %s", tensor_columns(input), type_name(encoding.type));
    if (importance && (importance->type != TYPE_F32 || tensor_columns(importance) != tensor_columns(input) ||
                       !tensor_rows(importance) || tensor_rows(input) % tensor_rows(importance)))
        FAIL(error, "importance of shape %s does not fit a tensor of shape %s", shape_text(&importance->shape).text,
             shape_text(&input->shape).text);
    EncodedTensor *node =
        tensor_new(arena, sizeof *node, (Tensor){&encode_op, encoding.type, input->shape, {values, importance}}, error);
    TRY(node);
    node->tensor.parameters[PARAMETER_EFFORT] = encoding.effort;
    node->tensor.parameters[PARAMETER_KEEPS_GRIDS] = encoding.keeps_grids;
    node->is_exact = encoding.is_exact;
    node->measured = encoding.measured;
    node->survival = encoding.survival;
    TRY(!encoding.before || (node->before = tensor_decode(arena, encoding.before, error)));
    return &node->tensor;
}

bool tensor_is_encoded_exactly(const Tensor *tensor) {
    return tensor->op == &encode_op && ((const EncodedTensor *)tensor)->is_exact;
}

static bool compute_stored(const Tensor *tensor, Rect rect, void *out, Worker *worker) {
    const float *values = tensor_pull(tensor->inputs[0], rect, worker);
    return values && tensor_compute(tensor->inputs[1], rect, out, worker) &&
           measure((const EncodedTensor *)tensor, rect, values, out, worker);
}

const Tensor *tensor_encoded_as(Arena *arena, const Tensor *planned, const Tensor *stored, Error *error) {
    static const Op op = {"encoded_as", compute_stored};
    const EncodedTensor *encoded = planned->op == &encode_op ? (const EncodedTensor *)planned : NULL;
    if (!stored || !encoded || (!encoded->measured && !encoded->before))
        return stored;
    EncodedTensor *node = tensor_new(arena, sizeof *node,
                                     (Tensor){&op, stored->type, stored->shape, {planned->inputs[0], stored}}, error);
    TRY(node);
    *node = (EncodedTensor){node->tensor, encoded->measured, encoded->before, encoded->survival};
    return &node->tensor;
}

static bool compute_checked(const Tensor *tensor, Rect rect, void *out, Worker *worker) {
    TRY(tensor_compute(tensor->inputs[0], rect, out, worker));
    const size_t bad = quant_find_non_finite(worker->isa, tensor->type, out, rect_weights(rect));
    if (bad == rect_weights(rect))
        return true;
    float block[MAX_BLOCK_WEIGHTS];
    const size_t block_weights = type_traits(tensor->type)->block_weights;
    quant_decode(worker->isa, tensor->type, (char *)out + type_bytes(tensor->type, bad), block, block_weights);
    return fail_on_value(rect, bad, block[bad % block_weights], tensor->type, worker->error);
}

const Tensor *tensor_checked(Arena *arena, const Tensor *input, Error *error) {
    static const Op op = {"checked", compute_checked};
    if (!input || !type_can_decode(input->type))
        return input;
    return tensor_new(arena, sizeof(Tensor), (Tensor){&op, input->type, input->shape, {input}}, error);
}

// Streams tiles through the tensors' graphs. Threads take runs of tiles in order, with no barrier between tensors.
#include "write/stream.h"

#include "base/numbers.h"
#include "tensor/tiling.h"
#include "tensor/worker.h"

#include <omp.h>

// A task is large enough to make one efficient write, and small enough to keep all threads busy to the end.
enum { TASK_BYTES = 1024 * 1024, TASK_WEIGHTS = 2 * 1024 * 1024 };

typedef struct {
    Tiling tiling;
    uint64_t tiles_per_task, first_task;
} TensorWork;

typedef struct {
    const StreamTarget *targets;
    size_t target_count, first_tensor, tensor_count;
    TensorWork *work;
    Progress *progress;
} Stream;

bool progress_report(Progress *progress, Error *error) {
    const Execution *execution = progress->execution;
    if (execution->report && !execution->report(execution->context, progress->done, progress->total))
        RETURN_FAILURE_AFTER(error_set(error, ERROR_CANCELLED, "interrupted"));
    return true;
}

static const Tensor *data_of(const StreamTarget *target, size_t tensor) {
    return target->model->tensors.items[tensor].data;
}

static TensorWork divide_work(const Stream *stream, size_t tensor) {
    uint64_t min_rows = 0, tile_bytes = 1;
    for (size_t i = 0; i < stream->target_count; i++)
        min_rows = max_u64(min_rows, data_of(&stream->targets[i], tensor)->min_tile_rows);
    const Tiling tiling = tiling_of(data_of(stream->targets, tensor), min_rows);
    const uint64_t tile_weights = tiling.tile_rows * tiling.tile_columns;
    for (size_t i = 0; i < stream->target_count; i++)
        tile_bytes = max_u64(tile_bytes, type_bytes(data_of(&stream->targets[i], tensor)->type, tile_weights));
    if (tiling.tile_columns != tiling.columns)
        return (TensorWork){tiling, 1};
    const uint64_t task_bytes = TASK_BYTES / (1 + stream->target_count / 4);
    return (TensorWork){tiling, max_u64(min_u64(task_bytes / tile_bytes, TASK_WEIGHTS / tile_weights), 1)};
}

static size_t work_of_task(const Stream *stream, uint64_t task) {
    size_t low = 0, high = stream->tensor_count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(stream->work[middle].first_task <= task ? &low : &high) = middle;
    }
    return low;
}

static bool write_rect(const StreamTarget *target, size_t tensor, Rect rect, const char *bytes, Error *error) {
    const Header *header = &target->shard->header;
    const TensorInfo *info = &header->tensors.items[tensor - target->shard->first_tensor];
    const uint64_t stride = type_bytes(info->type, shape_columns(&info->shape)),
                   width = type_bytes(info->type, rect.columns);
    const uint64_t start = header->data_start + info->offset + rect.row * stride + type_bytes(info->type, rect.column);
    if (width == stride)
        return output_write(target->file, start, bytes, rect.rows * width, error);
    for (uint64_t row = 0; row < rect.rows; row++)
        TRY(output_write(target->file, start + row * stride, bytes + row * width, width, error));
    return true;
}

static bool run_task(void *context, uint64_t task, Worker *worker) {
    const Stream *stream = context;
    const size_t index = work_of_task(stream, task), tensor = stream->first_tensor + index;
    const TensorWork *work = &stream->work[index];
    const uint64_t first_tile = (task - work->first_task) * work->tiles_per_task;
    const uint64_t end_tile = min_u64(first_tile + work->tiles_per_task, tiling_count(work->tiling));
    Rect whole = tiling_rect(work->tiling, first_tile);
    const Rect last = tiling_rect(work->tiling, end_tile - 1);
    whole.rows = last.row + last.rows - whole.row;

    char *buffers[MAX_OUTPUTS];
    for (size_t i = 0; i < stream->target_count; i++)
        TRY(buffers[i] =
                worker_scratch(worker, type_bytes(data_of(&stream->targets[i], tensor)->type, rect_weights(whole))));
    for (uint64_t tile = first_tile; tile < end_tile; tile++) {
        const Rect rect = tiling_rect(work->tiling, tile);
        for (size_t i = 0; i < stream->target_count; i++) {
            const Model *model = stream->targets[i].model;
            const Tensor *data = data_of(&stream->targets[i], tensor);
            char *out = buffers[i] + type_bytes(data->type, (rect.row - whole.row) * rect.columns);
            if (!tensor_compute(data, rect, out, worker))
                return model_blame_tensor(&model->tensors.items[tensor], worker->error);
        }
    }
    for (size_t i = 0; i < stream->target_count; i++) {
        TRY(write_rect(&stream->targets[i], tensor, whole, buffers[i], worker->error));
        stream->progress->done += type_bytes(data_of(&stream->targets[i], tensor)->type, rect_weights(whole));
    }
    return omp_get_thread_num() != 0 || progress_report(stream->progress, worker->error);
}

static bool run_stream(Stream *stream, Error *error) {
    const Execution *execution = stream->progress->execution;
    uint64_t tasks = 0;
    for (size_t i = 0; i < stream->tensor_count; i++) {
        const size_t tensor = stream->first_tensor + i;
        for (const StreamTarget *target = stream->targets; target < stream->targets + stream->target_count; target++)
            if (!tensor_prepare(data_of(target, tensor), execution->isa, execution->threads, error))
                return model_blame_tensor(&target->model->tensors.items[tensor], error);
        TensorWork *work = &stream->work[i];
        *work = divide_work(stream, tensor);
        work->first_task = tasks;
        tasks += divide_up(tiling_count(work->tiling), work->tiles_per_task);
    }
    return run_tasks(tasks, run_task, stream, execution->isa, execution->threads, error);
}

bool stream_tensors(const StreamTarget *targets, size_t target_count, size_t first, size_t end, Progress *progress,
                    Error *error) {
    Arena arena = {0};
    Stream stream = {targets, target_count, first, end - first, ARENA_NEW(&arena, TensorWork, end - first, error),
                     progress};
    const bool ok = stream.work && run_stream(&stream, error);
    arena_free(&arena);
    return ok;
}

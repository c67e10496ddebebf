// Computes rectangles of tensors, on one thread or on many.
#include "tensor/worker.h"

#include "base/numbers.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

void *scratch_reserve(Scratch *scratch, size_t bytes, Error *error) {
    if (!scratch->bytes || scratch->capacity < bytes) {
        free(scratch->bytes);
        scratch->capacity = round_up(max_u64(bytes, 1), 64);
        scratch->bytes = aligned_alloc(64, scratch->capacity);
    }
    if (!scratch->bytes)
        FAIL(error, "out of memory; fewer threads need less");
    return scratch->bytes;
}

void worker_free(Worker *worker) {
    for (size_t i = 0; i < MAX_SCRATCH_BUFFERS; i++)
        free(worker->scratch[i].bytes);
    for (size_t i = 0; i < MAX_MEMORIES; i++)
        free(worker->memories[i].buffer.bytes);
}

void *worker_scratch(Worker *worker, size_t bytes) {
    if (worker->scratch_in_use == MAX_SCRATCH_BUFFERS)
        FAIL(worker->error, "the graph is too deep");
    return scratch_reserve(&worker->scratch[worker->scratch_in_use++], bytes, worker->error);
}

Remembered *worker_recall(Worker *worker, const Tensor *tensor, Rect rect) {
    // A place that this task has not used is taken first, so that few buffers ever grow.
    Remembered *memory = NULL, *idle = NULL;
    for (size_t i = MAX_MEMORIES; i--;) {
        Remembered *place = &worker->memories[i];
        memory = place->tensor == tensor ? place : memory;
        idle = place->last_task != worker->task_number ? place : idle;
    }
    if (!memory)
        memory = idle ? idle : &worker->memories[MAX_MEMORIES - 1];
    if (memory->tensor != tensor || memcmp(&memory->rect, &rect, sizeof rect) != 0)
        *memory = (Remembered){NULL, rect, memory->buffer};
    memory->last_task = worker->task_number;
    return memory;
}

bool tensor_compute(const Tensor *tensor, Rect rect, void *out, Worker *worker) {
    const size_t in_use = worker->scratch_in_use;
    const bool ok = tensor->op->compute(tensor, rect, out, worker);
    worker->scratch_in_use = in_use;
    return ok;
}

void *tensor_pull(const Tensor *tensor, Rect rect, Worker *worker) {
    void *out = worker_scratch(worker, type_bytes(tensor->type, rect_weights(rect)));
    return out && tensor_compute(tensor, rect, out, worker) ? out : NULL;
}

bool tensor_read(const Tensor *tensor, Rect rect, void *out, Isa isa, Error *error) {
    Worker worker = {.isa = isa, .error = error};
    const bool ok = tensor_compute(tensor, rect, out, &worker);
    worker_free(&worker);
    return ok;
}

bool run_tasks_with(Worker *workers, uint64_t count, Task *task, void *context, int threads, Error *error) {
    _Atomic uint64_t next = 0;
    uint64_t first_failure = UINT64_MAX;
#pragma omp parallel num_threads((int)max_u64(min_u64((uint64_t)threads, count), 1))
    {
        Error own_error;
        Worker *worker = &workers[omp_get_thread_num()];
        worker->error = &own_error;
        for (uint64_t index = 0; (index = atomic_fetch_add(&next, 1)) < count; worker->scratch_in_use = 0) {
            worker->task_number = index + 1;
            if (task(context, index, worker))
                continue;
            atomic_store(&next, count);
#pragma omp critical(task_failure)
            if (index < first_failure) {
                first_failure = index;
                *error = own_error;
            }
        }
    }
    return first_failure == UINT64_MAX;
}

Worker *workers_new(Isa isa, int threads, Error *error) {
    Worker *workers = calloc((size_t)threads, sizeof *workers);
    if (!workers)
        FAIL(error, "out of memory");
    for (int i = 0; i < threads; i++)
        workers[i].isa = isa;
    return workers;
}

void workers_free(Worker *workers, int threads) {
    for (int i = 0; workers && i < threads; i++)
        worker_free(&workers[i]);
    free(workers);
}

bool run_tasks(uint64_t count, Task *task, void *context, Isa isa, int threads, Error *error) {
    Worker *workers = workers_new(isa, threads, error);
    const bool ok = workers && run_tasks_with(workers, count, task, context, threads, error);
    workers_free(workers, threads);
    return ok;
}

typedef struct {
    size_t count;
    uint64_t *starts;
    GroupTask *task;
    void *context;
} Groups;

static bool run_in_group(void *context, uint64_t index, Worker *worker) {
    const Groups *groups = context;
    size_t low = 0, high = groups->count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(groups->starts[middle] <= index ? &low : &high) = middle;
    }
    return groups->task(groups->context, low, index - groups->starts[low], worker);
}

bool run_task_groups(size_t group_count, GroupSize *size, GroupTask *task, void *context, Isa isa, int threads,
                     Error *error) {
    Groups groups = {group_count, calloc(group_count + 1, sizeof(uint64_t)), task, context};
    if (!groups.starts)
        FAIL(error, "out of memory");
    for (size_t i = 0; i < group_count; i++)
        groups.starts[i + 1] = groups.starts[i] + size(context, i);
    const bool ok = run_tasks(groups.starts[group_count], run_in_group, &groups, isa, threads, error);
    free(groups.starts);
    return ok;
}

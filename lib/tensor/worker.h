// Computes rectangles of tensors, on one thread or on many.
#pragma once

#include "tensor/tensor.h"

enum { MAX_SCRATCH_BUFFERS = 64, MAX_MEMORIES = 8 };

typedef struct {
    void *bytes;
    size_t capacity;
} Scratch;

// Makes the buffer at least this large. Its content may be lost.
void *scratch_reserve(Scratch *scratch, size_t bytes, Error *error);

// A rectangle that an op keeps, in a form of its own, from one tile to the next.
typedef struct {
    const Tensor *tensor;
    Rect rect;
    Scratch buffer;
    uint64_t last_task;
} Remembered;

// One thread's state. Its buffers are reused from tile to tile, so they stay in cache.
struct Worker {
    Isa isa;
    Error *error;
    size_t scratch_in_use;
    Scratch scratch[MAX_SCRATCH_BUFFERS];
    Remembered memories[MAX_MEMORIES];
    uint64_t task_number;
};

void worker_free(Worker *worker);
// A buffer that lasts until the current op or task returns.
void *worker_scratch(Worker *worker, size_t bytes);
// If the result's tensor is NULL, nothing was kept: fill its buffer, then set its tensor.
Remembered *worker_recall(Worker *worker, const Tensor *tensor, Rect rect);

bool tensor_compute(const Tensor *tensor, Rect rect, void *out, Worker *worker);
// Computes into scratch.
void *tensor_pull(const Tensor *tensor, Rect rect, Worker *worker);
// Computes on this thread, outside any run of tasks.
bool tensor_read(const Tensor *tensor, Rect rect, void *out, Isa isa, Error *error);

typedef bool Task(void *context, uint64_t index, Worker *worker);
// Starts the tasks in order. After a failure no more start, and the error is that of the first task to have one.
bool run_tasks(uint64_t count, Task *task, void *context, Isa isa, int threads, Error *error);

// The same, on workers whose buffers last from one run to the next.
Worker *workers_new(Isa isa, int threads, Error *error);
void workers_free(Worker *workers, int threads);
bool run_tasks_with(Worker *workers, uint64_t count, Task *task, void *context, int threads, Error *error);

typedef bool GroupTask(void *context, size_t group, uint64_t index, Worker *worker);
typedef uint64_t GroupSize(void *context, size_t group);
// The same for the tasks of several groups, such as the tiles of several tensors, with no barrier between groups.
bool run_task_groups(size_t group_count, GroupSize *size, GroupTask *task, void *context, Isa isa, int threads,
                     Error *error);

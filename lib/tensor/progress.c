// Passes progress to the caller.
#include "tensor/progress.h"

#include <omp.h>
#include <stdatomic.h>

bool progress_add(Progress *progress, uint64_t bytes, Error *error) {
    const Execution *execution = progress->execution;
    const uint64_t done = atomic_fetch_add(&progress->done, bytes) + bytes;
    if (omp_get_thread_num() == 0 && execution->report && !execution->report(execution->context, done, progress->total))
        RETURN_FAILURE_AFTER(error_set(error, ERROR_CANCELLED, "interrupted"));
    return true;
}

// Passes progress to the caller.
#include "tensor/progress.h"

#include "base/system.h"

#include <omp.h>
#include <stdatomic.h>

bool progress_add(Progress *progress, uint64_t amount, Error *error) {
    const Execution *execution = progress->execution;
    const uint64_t done = atomic_fetch_add(&progress->done, amount) + amount,
                   unit = progress->per_unit ? progress->per_unit : 1;
    if (omp_get_thread_num() == 0 && execution->report &&
        !execution->report(execution->context, done / unit, progress->total / unit))
        RETURN_FAILURE_AFTER(error_set(error, ERROR_CANCELLED, "interrupted"));
    return true;
}

bool execution_from_options(const gk_options *options, Execution *execution, Error *error) {
    const gk_options given = options ? *options : (gk_options){0};
    *execution = (Execution){ISA_portable, 1, given.progress, given.context};
    if (given.threads < 0 || given.threads > MAX_THREADS)
        FAIL_USAGE(error, "%d is not a thread count from 0 to %d", given.threads, MAX_THREADS);
    execution->threads = given.threads ? given.threads : system_default_threads();
    return isa_choose(&execution->isa, error);
}

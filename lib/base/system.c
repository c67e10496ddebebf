// What the machine offers.
#include "base/system.h"

#include "base/cgroup.h"
#include "base/numbers.h"

#include <omp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

int system_default_threads(void) {
    return (int)min_u64(min_u64((uint64_t)omp_get_max_threads(), cgroup_cpu_quota("/proc/self")), MAX_THREADS);
}

uint64_t system_memory(void) {
    struct rlimit own = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &own);
    const uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return min_u64(min_u64(installed, own.rlim_cur), cgroup_memory_limit("/proc/self"));
}

void *system_allocate(size_t bytes) {
    enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };
    if (bytes < 2 * HUGE_PAGE)
        return aligned_alloc(CACHE_LINE, round_up(max_u64(bytes, 1), CACHE_LINE));

    void *memory = aligned_alloc(HUGE_PAGE, round_up(bytes, HUGE_PAGE));
    if (memory)
        madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE); // only a hint
    return memory;
}

double system_seconds(void) { return omp_get_wtime(); }

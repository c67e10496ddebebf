// What the machine offers.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MAX_THREADS 1024

// The processors that this process may use, by its affinity, OMP_NUM_THREADS and its control groups' quotas.
int system_default_threads(void);
// The bytes that it may use, by the machine's memory, its control groups' limits and its own.
uint64_t system_memory(void);
// For free(), and aligned for any vector. Much memory gets huge pages, which spare page faults and TLB misses.
void *system_allocate(size_t bytes);
// A monotonic clock.
double system_seconds(void);

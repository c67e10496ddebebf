// What the machine offers.
#include "base/system.h"

#include "base/numbers.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

// Reads the two numbers that start a file. What is missing or no number is 0.
static void read_numbers(const char *path, long long numbers[2]) {
    char line[64] = "", *rest = line;
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static uint64_t container_quota(void) {
    long long quota[2];
    read_numbers("/sys/fs/cgroup/cpu.max", quota);
    if (quota[0] <= 0) {
        long long period[2];
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota);
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? divide_up((uint64_t)quota[0], (uint64_t)quota[1]) : MAX_THREADS;
}

int system_default_threads(void) {
    return (int)min_u64(min_u64((uint64_t)omp_get_max_threads(), container_quota()), MAX_THREADS);
}

double system_seconds(void) { return omp_get_wtime(); }

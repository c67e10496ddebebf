// The limits that control groups put on this process.
#pragma once

#include <stdint.h>

// In processors, rounded up; UINT64_MAX if there is none. `process` is a folder such as /proc/self.
uint64_t cgroup_cpu_quota(const char *process);
// The same in bytes.
uint64_t cgroup_memory_limit(const char *process);

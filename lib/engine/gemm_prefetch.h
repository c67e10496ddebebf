// Prefetches the strips that a GEMM needs next. For kernels only.
//
// The processor fetches them too late by itself, and a burst of prefetches stalls it. So the innermost loop asks for
// one cache line of each operand in each round of words.
#pragma once

#include "engine/gemm_kernels.h"
#include "simd/simd.h"

// These addresses may be past the operands' ends.
typedef struct {
    uintptr_t left, right;
} Prefetch;

enum { ROUND_WORDS = WINOGRAD_ROUND, PREFETCHED_BYTES = STRIP_WORDS / ROUND_WORDS * CACHE_LINE };

INLINE void prefetch_line(uintptr_t *address) {
    __builtin_prefetch((const void *)*address, 0, 2); // NOLINT(performance-no-int-to-ptr)
    *address += CACHE_LINE;
}

// Bytes that are yet to be prefetched.
typedef struct {
    uintptr_t next, end;
} Pending;

INLINE Pending pending_lines(const void *strips, size_t first, size_t count) {
    const size_t line_bytes = STRIP_VECTORS * sizeof(float);
    const uintptr_t start = (uintptr_t)strips + first * line_bytes;
    return (Pending){.next = start, .end = start + count * line_bytes};
}

// Where one block of registers prefetches. Once nothing is pending, that is somewhere `cached`.
INLINE uintptr_t take_pending(Pending *pending, const void *cached) {
    if (pending->next >= pending->end)
        return (uintptr_t)cached;
    pending->next += PREFETCHED_BYTES;
    return pending->next - PREFETCHED_BYTES;
}

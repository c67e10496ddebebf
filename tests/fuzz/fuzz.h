// What the fuzz targets share.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define CHECK(condition) ((condition) ? (void)0 : abort())

// The same path each time, holding these bytes.
static inline const char *path_holding(const uint8_t *bytes, size_t size) {
    static char path[32];
    static int descriptor = -1;
    if (descriptor < 0) {
        descriptor = memfd_create("fuzz", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    CHECK(ftruncate(descriptor, (off_t)size) == 0 && pwrite(descriptor, bytes, size, 0) == (ssize_t)size);
    return path;
}

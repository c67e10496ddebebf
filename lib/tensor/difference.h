// How far one set of values is from another.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t count;
    double reference_squares, error_squares, largest_error;
} Difference;

// Any thread may add to the same total.
void difference_add(Difference *total, const float *reference, const float *other, size_t count);
double difference_rms(const Difference *difference);
// The RMS error as a share of the reference's RMS.
double difference_relative(const Difference *difference);

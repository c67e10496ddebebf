// F32, F16 and BF16. Narrowing rounds to the nearest value, ties to even.
#include "quants/kernels.h"
#include "simd/simd.h"

#include <math.h>

INLINE size_t width_of(TensorType type) { return type == TYPE_F32 ? 4 : 2; }

// These move `count` values, which is LANES except at the end.
INLINE vfloat load_as(TensorType type, const char *from, size_t count) {
    vfloat wide = {0};
    vhalf narrow = {0};
    if (type == TYPE_F32) {
        memcpy(&wide, from, 4 * count);
        return wide;
    }
    memcpy(&narrow, from, 2 * count);
    return type == TYPE_F16 ? v_from_halves(narrow) : (vfloat)vi_shift_up(vi_from_halves(narrow), 16);
}

INLINE void store_as(TensorType type, char *to, vfloat values, size_t count) {
    const vuint bits = (vuint)values;
    if (type == TYPE_F32) {
        memcpy(to, &values, 4 * count);
        return;
    }
    const vhalf narrow =
        type == TYPE_F16 ? v_to_halves(values) : vi_to_halves((vint)((bits + 0x7fff + (bits >> 16 & 1)) >> 16));
    memcpy(to, &narrow, 2 * count);
}

// Stops at the first magnitude that is not below `limit`. A limit of 0 checks nothing, and a NULL `to` stores nothing.
INLINE size_t convert(TensorType from_type, const char *from, TensorType to_type, char *to, size_t count, float limit) {
    for (size_t i = 0; i < count; i += LANES) {
        const bool whole = __builtin_expect(count - i >= LANES, 1);
        const char *source = from + i * width_of(from_type);
        const vfloat values = whole ? load_as(from_type, source, LANES) : load_as(from_type, source, count - i);
        const unsigned beyond = limit > 0 ? v_lanes_beyond(values, limit) : 0;
        if (beyond)
            return i + (size_t)__builtin_ctz(beyond);
        if (to && whole)
            store_as(to_type, to + i * width_of(to_type), values, LANES);
        else if (to)
            store_as(to_type, to + i * width_of(to_type), values, count - i);
    }
    return count;
}

// The limits are the smallest magnitudes that round to infinity.
static size_t encode(TensorType type, const float *values, void *encoded, size_t count) {
    if (type == TYPE_F16)
        return convert(TYPE_F32, (const char *)values, TYPE_F16, encoded, count, 65520.0F);
    if (type == TYPE_BF16)
        return convert(TYPE_F32, (const char *)values, TYPE_BF16, encoded, count, 0x1.ffp127F);
    return convert(TYPE_F32, (const char *)values, TYPE_F32, encoded, count, INFINITY);
}

static void decode(TensorType type, const void *encoded, float *values, size_t count) {
    if (type == TYPE_F16)
        convert(TYPE_F16, encoded, TYPE_F32, (char *)values, count, 0);
    else if (type == TYPE_BF16)
        convert(TYPE_BF16, encoded, TYPE_F32, (char *)values, count, 0);
    else
        memcpy(values, encoded, count * sizeof *values);
}

static size_t find_non_finite(const float *values, size_t count) {
    return convert(TYPE_F32, (const char *)values, TYPE_F32, NULL, count, INFINITY);
}

const FloatKernels SIMD_NAME(float_kernels) = {encode, decode, find_non_finite};

// The back end of simd.h for any processor, and the definition that the others must match.
#pragma once

#include <math.h>

typedef vint vmask;

#define EACH_LANE(Vector, F) ((Vector){F(0), F(1), F(2), F(3)})

INLINE vmask v_less(vfloat a, vfloat b) { return a < b; }
INLINE vmask v_equal(vfloat a, vfloat b) { return a == b; }
INLINE vfloat v_select(vmask mask, vfloat a, vfloat b) { return (vfloat)((mask & (vint)a) | (~mask & (vint)b)); }
INLINE vfloat v_min(vfloat a, vfloat b) { return v_select(a < b, a, b); }
INLINE vfloat v_max(vfloat a, vfloat b) { return v_select(a > b, a, b); }
INLINE vint vi_min(vint a, vint b) { return (vint)v_select(a < b, (vfloat)a, (vfloat)b); }
INLINE vint vi_max(vint a, vint b) { return (vint)v_select(a > b, (vfloat)a, (vfloat)b); }
INLINE unsigned v_mask_bits(vmask mask) {
    return (unsigned)((mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8));
}
INLINE void v_stream(float *to, vfloat a) { memcpy(to, &a, sizeof a); }
INLINE void v_stream_end(void) {}

#define FMA_LANE(lane) fmaf(a[lane], b[lane], c[lane])
static inline vfloat v_fma(vfloat a, vfloat b, vfloat c) { return EACH_LANE(vfloat, FMA_LANE); }
#define ROUND_LANE(lane) rintf(a[lane])
static inline vfloat v_round(vfloat a) { return EACH_LANE(vfloat, ROUND_LANE); }
#define SQRT_LANE(lane) sqrtf(a[lane])
static inline vfloat v_sqrt(vfloat a) { return EACH_LANE(vfloat, SQRT_LANE); }
#define LOOKUP_LANE(lane) table[index[lane] & 15]
static inline vfloat v_lookup(const float *table, vint index) { return EACH_LANE(vfloat, LOOKUP_LANE); }
#define GATHER_LANE(lane) table[index[lane]]
static inline vint vi_gather(const int32_t *table, vint index) { return EACH_LANE(vint, GATHER_LANE); }

static inline vfloat v_from_halves(vhalf halves) {
    const vuint bits = __builtin_convertvector(halves, vuint), moved = (bits & 0x7fff) << 13;
    // The product corrects the exponent's bias and normalises subnormals. NaNs become quiet, as in hardware.
    const vuint finite = (vuint)((vfloat)moved * 0x1p112F);
    const vuint special = (vuint)(moved >= 0x0f800000) & 0x7f800000, quiet = (vuint)(moved > 0x0f800000) & 0x00400000;
    return (vfloat)(finite | special | quiet | (bits & 0x8000) << 16);
}

static inline vhalf v_to_halves(vfloat a) {
    const vuint magnitude = (vuint)a & 0x7fffffff;
    const vuint normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    // At 0.5 a float's last place is that of a subnormal half, so the addition does the rounding.
    const vuint subnormal = (vuint)((vfloat)magnitude + 0.5F) - 0x3f000000;
    const vint finite = (vint)v_select(magnitude < 0x38800000, (vfloat)subnormal, (vfloat)normal);
    const vint bits = vi_min(finite, (vint){0} + 0x7c00) | ((magnitude > 0x7f800000) & 0x200);
    return __builtin_convertvector(bits | (vint)((vuint)a >> 16 & 0x8000), vhalf);
}

static inline void v_transpose(vfloat rows[LANES]) {
    const vfloat old[LANES] = {rows[0], rows[1], rows[2], rows[3]};
    for (int row = 0; row < LANES; row++)
        rows[row] = (vfloat){old[0][row], old[1][row], old[2][row], old[3][row]};
}

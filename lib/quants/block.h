// One block of each of LANES rows, unpacked, and the description of a format that gives it meaning:
//
//   weight = scale(group) * level(code) + offset(group)
#pragma once

#include "quants/quants.h"
#include "simd/simd.h"

// Every block is a whole number of spans.
enum { MAX_GROUPS = 16, SPAN = 32 };

// Every member holds the bits that are stored.
typedef struct {
    vint scale, offset; // halves
    vint group_scale[MAX_GROUPS], group_offset[MAX_GROUPS];
    vint code[MAX_BLOCK_WEIGHTS];      // one for each weight, or for each codeword
    vint signs[MAX_BLOCK_WEIGHTS / 8]; // with codewords: the sign bits or the shift bit of eight weights
} Block;

typedef enum {
    LEVELS_UNIFORM,    // lowest + code
    LEVELS_NON_LINEAR, // the table of IQ4_NL
    LEVELS_FP4,
    LEVELS_SIGN, // -1 or 1
} LevelKind;

typedef enum {
    SCALE_HALF,         // scale = Block.scale, offset = Block.offset
    SCALE_MULTIPLIED,   // scale = Block.scale * multiplier(group_scale), offset = -Block.offset * group_offset
    SCALE_POWER_OF_TWO, // from group_scale alone
    SCALE_FP8,          // the same
    SCALE_FLOAT,        // Block.scale holds an F32
} ScaleKind;

// Generated from codebooks/*.txt.
typedef struct {
    int digits, radix; // weights in a codeword; levels that each can take
    float levels[16], largest_level;
    const int32_t *digits_of; // by index: a nibble for each weight
    const int32_t *indices;   // by pattern: the digits read as a number, first weight lowest
    // The least sum of costs[weight * radix + digit] over any codeword.
    vint (*cheapest)(const vint *costs);
} Codebook;

typedef enum {
    SIGNS_FREE,
    SIGNS_EVEN,     // an even number of each eight weights are negative
    SHIFT_BY_GROUP, // no signs; group_offset says which way all levels are shifted
    SHIFT_BY_OCTET, // the same, by Block.signs
} SignKind;

typedef struct {
    int weights, group_weights;
    LevelKind levels;
    float lowest, highest;
    ScaleKind scale;
    bool has_offset;
    // multiplier(n) = first + step * n, for n from 0 to last_code
    struct {
        float first, step, last_code;
    } multiplier;
    const Codebook *codebook; // takes the place of the levels
    SignKind signs;
} Format;

// How hard to search at one effort.
typedef struct {
    int trials;      // scales tried for each group; without a codebook, a multiple of 4
    int refinements; // further trials, each from the best so far
    // How many levels past the last one a group's extreme may land. With a codebook: by what share of the estimate.
    float least_overshoot, most_overshoot;
} Limits;

// Where the search for a format looks. The figures were chosen by error and KL divergence on real models.
typedef struct {
    Limits limits[EFFORT_COUNT];
    float headroom;      // the largest scale that a block can state, relative to its estimate
    float unshrink;      // the share of the fit's shrinkage that is undone
    float typical_level; // with a codebook: a group's RMS in units of its scale
} Tuning;

INLINE int group_count(const Format *format) { return format->weights / format->group_weights; }

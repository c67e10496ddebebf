// Finds the best codewords for eight weights at a given scale. The search is exact.
#pragma once

#include "quants/levels.h"

// Codes, signs and shifts all cover eight weights or a part of them.
enum { OCTET = 8, MAX_CODEBOOK_LEVELS = 8, PATTERN_BITS = 13 };
#define SHIFT_SIZE 0.125F

INLINE bool has_shift(const Format *format) {
    return format->signs == SHIFT_BY_GROUP || format->signs == SHIFT_BY_OCTET;
}

// 1 where the low eight bits have an odd number of ones.
INLINE vint parity_of(vint bits) {
    bits ^= bits >> 4;
    bits ^= bits >> 2;
    return (bits ^ bits >> 1) & 1;
}

// Gives what the codeword should match, and returns the sign bits. Where the signs must have even parity, the weight
// that suffers least takes the wrong one.
INLINE vint take_signs(const Format *format, const vfloat *x, const float *cost, vfloat *targets) {
    vint signs = vi_set(0), weakest = vi_set(INT32_MAX);
    UNROLL
    for (int i = 0; i < OCTET; i++) {
        signs |= vi_shift_down(v_sign_bit(x[i]), 31 - i);
        const vint harm = (vint)(v_abs(x[i]) * cost[i]);
        weakest = vi_min(weakest, (harm & ~0xff) | vi_set(1 << i));
    }
    if (format->signs == SIGNS_EVEN)
        signs ^= weakest & 0xff & -parity_of(signs);
    UNROLL
    for (int i = 0; i < OCTET; i++)
        targets[i] = has_shift(format) ? x[i] : v_flip_sign(x[i], vi_shift_up(signs, 31 - i) & INT32_MIN);
    return signs;
}

// The loops over a codeword's digits unroll only if the compiler knows this, even where it does not know the codebook.
typedef struct {
    int digits, radix;
} CodewordShape;

INLINE CodewordShape codeword_shape(const Codebook *book) { return (CodewordShape){book->digits, book->radix}; }

// Returns the digits of the nearest codeword as one number. The cost of level L at position p is c*L*(L - 2p) plus a
// constant. It is scaled to an integer, and each digit's place value rides in the bits below, so that the least sum
// names its own codeword.
INLINE vint nearest_pattern(const Codebook *book, CodewordShape shape, const vfloat *targets, const float *cost,
                            vfloat inverse, vfloat shift) {
    const float reach = 2 * book->largest_level, widest_cost = 5.1F * book->largest_level * book->largest_level;
    float cost_sum = 0;
    UNROLL
    for (int i = 0; i < shape.digits; i++)
        cost_sum += cost[i];
    const float unit = (float)(1 << (31 - PATTERN_BITS)) / widest_cost / cost_sum;

    vint costs[OCTET * MAX_CODEBOOK_LEVELS];
    int place = 1;
    UNROLL
    for (int i = 0; i < shape.digits; i++, place *= shape.radix) {
        const vfloat weight = v_set(cost[i] * unit);
        const vfloat pull = weight * v_clamp(v_fma(targets[i], inverse, -shift), -reach, reach);
        UNROLL
        for (int digit = 0; digit < shape.radix; digit++) {
            const float level = book->levels[digit];
            const vfloat biased =
                v_fma(pull, v_set(-2 * level), v_fma(weight, v_set(level * level), v_set(ROUNDING_BIAS)));
            costs[i * shape.radix + digit] = vi_shift_up((vint)biased, PATTERN_BITS) + digit * place;
        }
    }
    return book->cheapest(costs) & ((1 << PATTERN_BITS) - 1);
}

typedef struct {
    vint patterns[2];
    vfloat levels[OCTET]; // without the shift
} Match;

INLINE void match_octet(const Codebook *book, CodewordShape shape, const vfloat *targets, const float *cost,
                        vfloat inverse, vfloat shift, Match *match) {
    UNROLL
    for (int first = 0; first < OCTET; first += shape.digits) {
        vint rest = nearest_pattern(book, shape, targets + first, cost + first, inverse, shift);
        match->patterns[first / shape.digits] = rest;
        UNROLL
        for (int i = first; i < first + shape.digits; i++) {
            const vint quotient = rest * ((1 << 17) / shape.radix + 1) >> 17; // exact for every pattern
            match->levels[i] = v_lookup(book->levels, rest - quotient * shape.radix);
            rest = quotient;
        }
    }
}

INLINE vfloat shift_from_bit(vint bit) { return v_flip_sign(v_set(SHIFT_SIZE), vi_shift_up(bit, 31)); }

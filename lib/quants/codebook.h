// Builds the stages of a format that codes several weights with one codeword.
#pragma once

#include "quants/fit_codebook.h"
#include "quants/stages.h"

INLINE vfloat match_error(const vfloat *targets, const float *cost, vfloat inverse, vfloat shift, const Match *match) {
    vfloat error = v_set(0);
    UNROLL
    for (int i = 0; i < OCTET; i++) {
        const vfloat difference = v_fma(targets[i], inverse, -(match->levels[i] + shift));
        error = v_fma(difference * cost[i], difference, error);
    }
    return error;
}

// Tries both shifts and returns the better one's bit.
INLINE vint match_with_either_shift(const Codebook *book, CodewordShape shape, const vfloat *x, const float *cost,
                                    vfloat inverse, Match *match) {
    const vfloat up = v_set(SHIFT_SIZE);
    Match lowered;
    match_octet(book, shape, x, cost, inverse, up, match);
    match_octet(book, shape, x, cost, inverse, -up, &lowered);
    const vmask lower = v_less(match_error(x, cost, inverse, -up, &lowered), match_error(x, cost, inverse, up, match));
    match->patterns[0] = vi_select(lower, lowered.patterns[0], match->patterns[0]);
    UNROLL
    for (int i = 0; i < OCTET; i++)
        match->levels[i] = v_select(lower, lowered.levels[i], match->levels[i]);
    return vi_select(lower, vi_set(1), vi_set(0));
}

// The columns must be whole octets.
INLINE void codebook_assign(const Format *format, const vfloat *x, const float *cost, int first, int count,
                            Block *block) {
    const Codebook *book = format->codebook;
    for (int start = first; start < first + count; start += OCTET) {
        const int group = start / format->group_weights;
        const vfloat inverse = v_ratio(v_set(1), scale_of_group(format, block, group));
        const vfloat shift = format->signs == SHIFT_BY_GROUP ? shift_from_bit(block->group_offset[group]) : v_set(0);
        Match match;
        if (format->signs == SHIFT_BY_OCTET) {
            block->signs[start / OCTET] =
                match_with_either_shift(book, codeword_shape(book), x + start, cost + start, inverse, &match);
        } else {
            vfloat targets[OCTET];
            block->signs[start / OCTET] = take_signs(format, x + start, cost + start, targets);
            match_octet(book, codeword_shape(book), targets, cost + start, inverse, shift, &match);
        }
        for (int i = 0; i < OCTET / book->digits; i++)
            block->code[start / book->digits + i] = vi_gather(book->indices, match.patterns[i]);
    }
}

INLINE void codebook_values(const Format *format, const Block *block, int first, vfloat *x) {
    const Codebook *book = format->codebook;
    UNROLL
    for (int done = 0; done < SPAN; done += book->digits) {
        const int start = first + done;
        const int group = start / format->group_weights;
        const vfloat scale = scale_of_group(format, block, group);
        const vint digits = vi_gather(book->digits_of, block->code[start / book->digits]);
        const vint signs =
            format->signs == SHIFT_BY_GROUP ? block->group_offset[group] : block->signs[start / OCTET] >> done % OCTET;
        UNROLL
        for (int i = 0; i < book->digits; i++) {
            const vfloat level = v_lookup(book->levels, digits >> 4 * i);
            x[done + i] = has_shift(format) ? scale * (level + shift_from_bit(signs))
                                            : v_flip_sign(scale * level, vi_shift_up(signs, 31 - i) & INT32_MIN);
        }
    }
}

// Seven stored sign bits; the eighth makes their parity even.
INLINE void even_signs_field(Bits bits, int bit, vint *signs) {
    field(bits, bit, 7, signs);
    if (!bits.packing)
        *signs |= parity_of(*signs) << 7;
}

// The 32 bits of a group in the XXS formats: four octets' signs, then the group's scale.
INLINE void signs_and_scale_field(Bits bits, int byte, Block *block, int group) {
    UNROLL
    for (int i = 0; i < 4; i++)
        even_signs_field(bits, 8 * byte + 7 * i, &block->signs[4 * group + i]);
    field(bits, 8 * byte + 28, 4, &block->group_scale[group]);
}

// Needs name_format, name_tuning and name_layout.
#define DEFINE_CODEBOOK_STAGES(TYPE, name, block_bytes) \
    DEFINE_STAGES(TYPE, name, block_bytes, fit_codebook, codebook_assign, codebook_values, NULL)

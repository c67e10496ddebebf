// Searches the scales of a codebook format.
//
// A pass over the codebook is dear, and judging its result at another scale is nearly free. So each group gets a few
// trials around an estimate, and their sums are kept. The block's scale and the groups' multipliers are then chosen
// together, from those sums alone.
#pragma once

#include "quants/codewords.h"
#include "quants/fit_scale.h"

enum { MAX_CODEBOOK_GROUP = 32, MAX_CODEBOOK_TRIALS = 24, BLOCK_SCALE_TRIALS = 12 };

typedef struct {
    ScaleSums sums;
    vfloat scale; // the best for these codewords
    vint shift_bit;
} CodebookTrial;

typedef struct {
    CodebookTrial trials[MAX_GROUPS][MAX_CODEBOOK_TRIALS];
    int count;
} CodebookTrials;

// A shift for each octet follows the side on which its weights lie, which spares a second pass.
INLINE vfloat shift_towards_weights(const vfloat *targets, const float *cost, vfloat inverse, const Match *match) {
    vfloat excess = v_set(0);
    UNROLL
    for (int i = 0; i < OCTET; i++)
        excess = v_fma(v_fma(targets[i], inverse, -match->levels[i]), v_set(cost[i]), excess);
    return v_flip_sign(v_set(SHIFT_SIZE), v_sign_bit(excess));
}

INLINE CodebookTrial try_codebook(const Format *format, const vfloat *targets, const float *cost, vfloat scale,
                                  vint shift_bit) {
    const vfloat inverse = v_ratio(v_set(1), scale);
    const vfloat group_shift = format->signs == SHIFT_BY_GROUP ? shift_from_bit(shift_bit) : v_set(0);
    ScaleSums sums = {0};
    for (int first = 0; first < format->group_weights; first += OCTET, targets += OCTET, cost += OCTET) {
        Match match;
        match_octet(format->codebook, codeword_shape(format->codebook), targets, cost, inverse, group_shift, &match);
        const vfloat shift =
            format->signs == SHIFT_BY_OCTET ? shift_towards_weights(targets, cost, inverse, &match) : group_shift;
        UNROLL
        for (int i = 0; i < OCTET; i++)
            add_to_sums(&sums, has_shift(format) ? match.levels[i] + shift : match.levels[i], targets[i], cost[i]);
    }
    return (CodebookTrial){sums, v_ratio(sums.qx, sums.qq), shift_bit};
}

// The group's RMS, with the costs evened out so that one column cannot decide it, over the codebook's.
INLINE vfloat estimate_scale(const Format *format, const Tuning *tuning, const vfloat *x, const float *cost) {
    vfloat squares = v_set(0);
    float total = 0;
    for (int i = 0; i < format->group_weights; i++) {
        const float weight = __builtin_sqrtf(cost[i]);
        squares = v_fma(x[i] * weight, x[i], squares);
        total += weight;
    }
    return v_sqrt(squares / total) / tuning->typical_level;
}

// Sets the groups' multipliers for one block scale, and returns the error.
INLINE vfloat choose_multipliers(const Format *format, const CodebookTrials *tried, vint scale_bits, Block *block) {
    const Unit unit = unit_from_bits(scale_bits);
    vfloat total = v_set(0);
    for (int group = 0; group < group_count(format); group++) {
        BestScale best = {.error = v_set(__builtin_inff())};
        vint shift_bit = vi_set(0);
        for (const CodebookTrial *trial = tried->trials[group]; trial < tried->trials[group] + tried->count; trial++)
            shift_bit = vi_select(keep_better_scale(format, unit, trial->sums, trial->scale, &best), trial->shift_bit,
                                  shift_bit);
        block->group_scale[group] = v_to_int(best.scale.code);
        block->group_offset[group] = shift_bit;
        total += best.error;
    }
    return total;
}

INLINE void choose_block_scale(const Format *format, const CodebookTrials *tried, Block *block) {
    vfloat largest = v_set(0);
    for (int group = 0; group < group_count(format); group++) {
        vfloat scale = v_set(0), best_gain = v_set(0);
        for (const CodebookTrial *trial = tried->trials[group]; trial < tried->trials[group] + tried->count; trial++) {
            const vfloat gain = trial->scale * trial->sums.qx;
            scale = v_select(v_less(best_gain, gain), trial->scale, scale);
            best_gain = v_max(gain, best_gain);
        }
        largest = v_max(scale, largest);
    }
    vfloat least_error = v_set(__builtin_inff());
    block->scale = half_bits_covering(largest / end_multiplier(format));
    for (int i = 0; i < BLOCK_SCALE_TRIALS; i++) {
        const float share = 0.8F + 0.4F * (float)i / BLOCK_SCALE_TRIALS;
        const vint bits = half_bits_covering(largest * (share / end_multiplier(format)));
        const vfloat error = choose_multipliers(format, tried, bits, block);
        block->scale = vi_select(v_less(error, least_error), bits, block->scale);
        least_error = v_min(error, least_error);
    }
    choose_multipliers(format, tried, block->scale, block);
}

INLINE void fit_codebook(const Format *format, const Tuning *tuning, Limits limits, const vfloat *x, const float *cost,
                         Block *block) {
    const int size = format->group_weights;
    CodebookTrials tried;
    tried.count = 0;
    // The first round spreads its trials. Each later one tries the scales chosen so far.
    for (int round = 0; round <= limits.refinements; round++) {
        const int count = round ? 1 : limits.trials;
        for (int group = 0; group < group_count(format); group++) {
            const int first = group * size;
            vfloat targets[MAX_CODEBOOK_GROUP];
            for (int i = 0; i < size; i += OCTET)
                take_signs(format, x + first + i, cost + first + i, targets + i);
            const vfloat start =
                round ? scale_of_group(format, block, group) : estimate_scale(format, tuning, x + first, cost + first);
            for (int i = 0; i < count; i++) {
                const float stretch = round ? 1 : 1 + overshoot_at(limits, ((float)i + 0.5F) / (float)count);
                const vint shift_bit = round ? block->group_offset[group] : vi_set(i % 2);
                tried.trials[group][tried.count + i] =
                    try_codebook(format, targets, cost + first, start / stretch, shift_bit);
            }
        }
        tried.count += count;
        choose_block_scale(format, &tried, block);
    }
}

// Statistics of token scores.
#pragma once

#include "calibrate/score.h"

// A mean with its standard error.
typedef struct {
    double mean, error;
} Estimate;

typedef struct {
    Estimate perplexity, reference_perplexity;
    Estimate log_ratio, ratio, difference; // of the perplexities
    double correlation;                    // of the two models' losses
    Estimate divergence;
    Estimate probability_change, probability_change_rms; // of the next token
    Estimate same_top;
} Summary;

// Running sums, to which tokens can be added between summaries.
typedef struct {
    double count, same_top;
    struct Moments {
        double sum, squares;
    } loss, reference_loss, loss_change, divergence, probability_change, squared_change;
} ScoreSums;

void sums_add(ScoreSums *sums, const TokenScore *scores, size_t count);
Summary sums_summary(const ScoreSums *sums);
Summary scores_summary(Scores scores);

float score_divergence(const TokenScore *score);
float score_probability_change(const TokenScore *score);
// One measure of every token, in order of size.
float *scores_sorted(Arena *arena, Scores scores, float (*measure)(const TokenScore *), Error *error);
// Interpolates between neighbours.
double percentile(const float *sorted, size_t count, double percent);

// Scores a network's predictions, by themselves or against a reference's.
#pragma once

#include "calibrate/logits_file.h"
#include "network/batch.h"

typedef struct {
    float loss, reference_loss; // minus the log probability of the next token
    float divergence;           // KL, from the reference
    bool same_top;
} TokenScore;

typedef struct {
    TokenScore *items;
    size_t count;
} Scores;

// How many rows of logits to hold at once.
size_t head_rows(const Network *network);
// The memory of those rows and of the head's weights.
uint64_t head_bytes(const Network *network);
// Appends the scored tokens of a batch that has run; `scores` has room for them. The reference is a batch of the same
// chunks, or a file that is being read. A file that is being written gains the predictions. Both are optional.
bool score_batch(const Batch *batch, const Batch *reference, const LogitsFile *file, Scores *scores, Error *error);

// Batches of the same chunks and graph, for which the reference's head runs only once.
typedef struct {
    const Batch *batches;
    Scores *const *scores; // for each batch
    size_t count;
    const Batch *reference;
    const LogitsFile *file;
} ScoredGroup;

// As score_batch for each, but with all their heads in memory.
bool score_batches(const ScoredGroup *group, Error *error);

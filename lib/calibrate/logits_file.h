// llama-perplexity's file of a reference model's predictions.
//
// "_logits_", then the chunk length, the vocabulary's size and the chunk count as 32-bit numbers, then all tokens. Each
// scored token then has a row: a float step, a float lowest log probability, and 16 bits of steps above that for each
// token of the vocabulary, padded to an even count.
#pragma once

#include "base/input_file.h"
#include "base/output_file.h"
#include "tokenizer/chunks.h"

#define LOGITS_MAGIC "_logits_"
// Log probabilities this far below the largest are stored as that.
#define LOGITS_RANGE 16.0F

typedef struct {
    const InputFile *input;
    const OutputFile *output;
    size_t vocabulary;
    uint64_t rows_start;
    const InputFile *earlier; // if set, rows are compared with this file's and not written
} LogitsFile;

// Only the second half of a chunk is scored, so that each prediction has some context.
static inline size_t first_scored(size_t length) { return length / 2; }
static inline size_t scored_per_chunk(size_t length) { return length - 1 - first_scored(length); }

uint64_t logits_file_size(size_t vocabulary, Chunks chunks);
bool logits_file_open(Arena *arena, const char *path, LogitsFile *file, Chunks *chunks, Error *error);
bool logits_file_start(const OutputFile *output, size_t vocabulary, Chunks chunks, LogitsFile *file, Error *error);
// Whether the file is whole, and is for this vocabulary and these tokens.
bool logits_file_fits(const InputFile *file, size_t vocabulary, Chunks chunks);
// In place of logits_file_start. Writing a row that differs from the earlier file's by more than rounding then fails.
void logits_file_expect(const InputFile *earlier, size_t vocabulary, Chunks chunks, LogitsFile *file);
// Gives log probabilities, in the worker's scratch.
const float *logits_file_read(const LogitsFile *file, size_t row, Worker *worker);
bool logits_file_write(const LogitsFile *file, size_t row, const float *logits, float log_total, Worker *worker);

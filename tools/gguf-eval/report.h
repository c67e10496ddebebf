// The forms in which gguf-eval reports.
#pragma once

#include "common/text_tool.h"
#include "job/eval_job.h"

#define PAGE_START "<!doctype html>\n<meta charset=\"utf-8\">\n<meta name=\"generator\" content=\"gguf-eval\">\n"

typedef struct {
    const char *path;
    uint64_t bytes;
    double bits;
    Scores scores;
    Summary summary;
    const float *divergences, *probability_changes; // sorted
    const char *type_label;                         // empty if the model states none
} Result;

typedef struct {
    const Result *items;
    size_t count;
    const char *reference; // NULL if there is none
    const char *text;
    Chunks chunks;
} Results;

static inline double divergence_at(const Result *result, double percent) {
    return percentile(result->divergences, result->scores.count, percent);
}

// Bits per weight as the model is stored. Adapters are applied in F32 while it runs, which takes no space.
double stored_bits(const Model *model);

void print_table(const Results *results);
// As llama-perplexity lays out its comparison.
void print_like_llama(const Result *result, size_t chunk_length);
void add_json_results(cJSON *report, const Results *results);
// A page that needs no other file.
bool write_page(const Results *results, SideFile *file, Error *error);

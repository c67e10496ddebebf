// What the jobs that run models on a text share.
#pragma once

#include "engine/graph.h"
#include "import/import.h"
#include "job/own_text.h"
#include "lora/merge.h"
#include "network/batch.h"
#include "write/side_file.h"

typedef struct {
    AdapterUse *items;
    size_t count;
} Adapters;

typedef struct {
    ChunkOptions text; // with no path, the model writes it
    OwnTextOptions own_text;
    ImportOptions import;
    Adapters adapters;
    Destination destination;
    bool strict;
    bool in_f32; // no operand of a product is rounded
} TextRunOptions;

// Opens a GGUF, a set of shards or a folder, and adds its files to the destination's inputs.
Network *open_network(Arena *arena, const char *path, TextRunOptions *options, const Execution *execution, Notes *notes,
                      Error *error);
// Also checks that the network has a row for each token.
Tokenizer *open_tokenizer(Arena *arena, const Network *network, Error *error);
bool warn_of_long_chunks(const Network *network, size_t length, Notes *notes, Error *error);
bool read_text(Arena *arena, const Network *network, const ChunkOptions *options, Chunks *chunks, Notes *notes,
               Error *error);
// Reads the text of a run, or else makes room for about `usual_tokens` that own_text_make() will fill.
// `own` comes with its purpose.
bool plan_text(Arena *arena, const Network *network, TextRunOptions *options, size_t usual_tokens, Isa isa,
               OwnText *own, Chunks *chunks, Notes *notes, Error *error);
bool check_text_usage(const TextRunOptions *options, bool generates, Error *error);
// With the precision that the options ask for.
gk_graph *start_run_graph(Arena *arena, const TextRunOptions *options, const Execution *execution, Error *error);

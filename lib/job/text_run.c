// Opens the networks and the text of a run.
#include "job/text_run.h"

#include "base/numbers.h"
#include "network/open.h"

Network *open_network(Arena *arena, const char *path, TextRunOptions *options, const Execution *execution, Notes *notes,
                      Error *error) {
    const size_t length = chunk_length_of(&options->text);
    TRY(chunks_check_length(length, error));

    Model model;
    TRY(model_open_any(arena, path, &options->import, &model, notes, error));
    TRY(model_merge_adapters(arena, &model, options->adapters.items, options->adapters.count, execution, notes, error));
    TRY(destination_add_inputs(arena, &options->destination, &model, error));
    return network_open(arena, &model, path, length, error);
}

Tokenizer *open_tokenizer(Arena *arena, const Network *network, Error *error) {
    Tokenizer *tokenizer = tokenizer_open(arena, &network->model.metadata, error);
    if (!tokenizer)
        FAIL_WITHIN(error, "%s", network->path);
    if (tokenizer->size > network->vocabulary)
        FAIL(error, "%s: it has %zu tokens, and its embedding only %zu rows", network->path, tokenizer->size,
             network->vocabulary);
    return tokenizer;
}

bool warn_of_long_chunks(const Network *network, size_t length, Notes *notes, Error *error) {
    const size_t context = network->spec.context_length;
    if (length <= context)
        return true;
    return notes_add(notes, NOTE_WARNING, error, "chunks of %zu tokens are longer than the model's context of %zu",
                     length, context);
}

bool read_text(Arena *arena, const Network *network, const ChunkOptions *options, Chunks *chunks, Notes *notes,
               Error *error) {
    Tokenizer *tokenizer = open_tokenizer(arena, network, error);
    TRY(tokenizer);
    ChunkOptions noting = *options;
    noting.notes = notes;
    return chunks_read(tokenizer, &noting, chunks, error);
}

bool plan_text(Arena *arena, const Network *network, TextRunOptions *options, size_t usual_tokens, Isa isa,
               OwnText *own, Chunks *chunks, Notes *notes, Error *error) {
    const ChunkOptions *text = &options->text;
    const size_t length = chunk_length_of(text);
    TRY(warn_of_long_chunks(network, length, notes, error));
    if (text->paths.count)
        return read_text(arena, network, text, chunks, notes, error);

    *chunks = (Chunks){.length = length, .count = text->most ? text->most : divide_up(usual_tokens, length)};
    if (chunks->count > MOST_OWN_TOKENS / length)
        FAIL_USAGE(error, "at most %d tokens can be generated", MOST_OWN_TOKENS);
    TRY(chunks->tokens = ARENA_NEW(arena, int32_t, chunks_tokens(*chunks), error));
    own->generator.chunks = *chunks;
    own->destination = &options->destination;
    TRY(own_text_plan(arena, network, options->own_text, isa, own, error));
    return notes_add(notes, NOTE_INFO, error, "no text was given, so %s will write %zu tokens, in about %s of memory",
                     network->path, chunks_tokens(*chunks), text_from_size(own->generator.waves.memory).text);
}

bool check_text_usage(const TextRunOptions *options, bool generates, Error *error) {
    if (generates && options->text.skipped)
        FAIL_USAGE(error, "--from-chunk needs -f TEXT");
    if (!generates && (options->own_text.save_path || options->own_text.memory))
        FAIL_USAGE(error, "--save-text and --generation-memory are for a text that the model writes, in place of -f");
    return true;
}

gk_graph *start_run_graph(Arena *arena, const TextRunOptions *options, const Execution *execution, Error *error) {
    gk_graph *graph = graph_in_arena(arena, execution, error);
    TRY(graph);
    graph_set_precision(graph, options->in_f32 ? PRECISION_F32 : PRECISION_INT16);
    return graph;
}

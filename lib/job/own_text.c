// Saves a generated text as JSON Lines, a row for each chunk. The tokens stand beside the text, since tokenizing that
// again would not give the same ones.
#include "job/own_text.h"

#include "base/json.h"
#include "job/text_run.h"
#include "tokenizer/text_reader.h"

#define ROW_START "{\"fingerprint\":\""

static bool has_own_fingerprint(Arena *arena, const SideFile *side) {
    char start[sizeof ROW_START + FINGERPRINT_LENGTH] = {0};
    Error ignored;
    const InputFile *file = input_open(arena, side->path, &ignored);
    return file && input_read(file, 0, start, sizeof start - 1, &ignored) && text_starts_with(start, ROW_START) &&
           fingerprint_matches(side->context, start + strlen(ROW_START));
}

bool own_text_plan(Arena *arena, const Network *network, OwnTextOptions options, Isa isa, OwnText *text, Error *error) {
    Generator *generator = &text->generator;
    TRY(text->tokenizer = open_tokenizer(arena, network, error));
    TRY(generator_open(arena, network, text->tokenizer, options.memory, isa, generator, error));

    const uint64_t settings[] = {generator->purpose, generator->chunks.length, generator->chunks.count};
    fingerprint_add_model(&text->fingerprint, &network->model);
    fingerprint_add(&text->fingerprint, settings, sizeof settings);
    if (!options.save_path)
        return true;
    text->saved =
        (SideFile){.path = options.save_path, .is_own_result = has_own_fingerprint, .context = &text->fingerprint};
    return side_file_check(arena, &text->saved, 0, text->destination, error);
}

bool own_text_identify(Arena *arena, OwnText *text, const Execution *execution, Error *error) {
    if (!text->saved.path)
        return true;
    const Execution unwatched = execution_unwatched(execution);
    Progress progress = {.execution = &unwatched};
    TRY(fingerprint_add_weights(arena, &text->fingerprint, &text->generator.network->model, &progress, error));
    return side_file_check(arena, &text->saved, 0, text->destination, error);
}

static bool write_row(Arena *arena, OwnText *text, size_t chunk, uint64_t *offset, Error *error) {
    const Chunks one = chunks_slice(text->generator.chunks, chunk, 1);
    const char *words = tokenizer_decode(arena, text->tokenizer, (TokenList){one.tokens, one.length}, error);
    cJSON *row = json_own(arena, cJSON_CreateObject(), error);
    TRY(words && row);
    const bool is_whole =
        cJSON_AddStringToObject(row, "fingerprint", fingerprint_text(&text->fingerprint).text) &&
        cJSON_AddStringToObject(row, "text", words) &&
        cJSON_AddItemToObject(row, OWN_TOKENS_FIELD, cJSON_CreateIntArray(one.tokens, (int)one.length));
    char *line = is_whole ? cJSON_PrintUnformatted(row) : NULL;
    if (!line)
        FAIL(error, "out of memory");
    TRY(arena_defer(arena, cJSON_free, line, error));

    const size_t size = strlen(line) + 1;
    line[size - 1] = '\n';
    TRY(output_write(text->saved.file, *offset, line, size, error));
    *offset += size;
    return true;
}

static bool write_rows(Arena *arena, OwnText *text, Error *error) {
    TRY(side_file_start(arena, &text->saved, error));
    uint64_t offset = 0;
    for (size_t chunk = 0; chunk < text->generator.chunks.count; chunk++) {
        Arena of_row = {0};
        const bool ok = write_row(&of_row, text, chunk, &offset, error);
        arena_free(&of_row);
        TRY(ok);
    }
    return side_file_finish(arena, &text->saved, error);
}

bool own_text_save(OwnText *text, Error *error) {
    if (!text->saved.path)
        return true;
    Arena arena = {0};
    const bool ok = write_rows(&arena, text, error);
    arena_free(&arena);
    return ok;
}

bool own_text_make(Arena *arena, OwnText *text, const Execution *execution, Error *error) {
    if (!own_text_is_wanted(text))
        return true;
    const Generator *generator = &text->generator;
    Progress progress = {
        .execution = execution, .total = generator_work(generator, 0), .per_unit = network_steps(generator->network)};
    TRY(own_text_identify(arena, text, execution, error));
    TRY(generator_run(generator, 0, (WaveHook){0}, &progress, error));
    return own_text_save(text, error);
}

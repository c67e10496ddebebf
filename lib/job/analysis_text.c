// A text of one kind leaves the model worse on others than no calibration would, so the model's own is always added.
#include "job/analysis_text.h"

#include "calibrate/checkpoint.h"
#include "job/work_folder.h"

#include <math.h>

enum {
    OWN_TOKENS_PER_WIDTH = 32,
    MOST_GIVEN_PER_OWN = 3, // so a quarter of all the text is the model's own
    MOST_EXPERT_FACTOR = 4,
    // More held-out text can confirm a smaller improvement from distilling, and leaves less to learn from.
    HOLD_OUT_ONE_CHUNK_IN = 10,
    MAX_HELD_OUT_TOKENS = 4096,
};

// A Hessian needs tokens in proportion to its size, and an expert sees only its share of them.
static size_t usual_own_tokens(const Network *network) {
    const double factor = fmin(sqrt(1 / network_expert_share(network)), MOST_EXPERT_FACTOR);
    return (size_t)(factor * OWN_TOKENS_PER_WIDTH * (double)network->width);
}

static size_t count_own_chunks(const Analysis *analysis, Chunks given) {
    const AnalysisOptions *options = &analysis->options;
    if (options->own_tokens.is_given)
        return divide_up(options->own_tokens.value, given.length);
    if (given.has_own_text || !analysis->original->spec.causal)
        return 0;

    const size_t tokens = max_u64(usual_own_tokens(analysis->original), chunks_tokens(given) / MOST_GIVEN_PER_OWN);
    const size_t count = divide_up(tokens, given.length);
    return options->text.most ? min_u64(count, options->text.most) : count;
}

static bool name_texts(Analysis *analysis) {
    StringList names = {0};
    const StringList paths = analysis->options.text.paths;
    for (size_t i = 0; i < paths.count; i++)
        TRY_APPEND(analysis->arena, &names, analysis->error, paths.items[i]);
    if (own_text_is_wanted(&analysis->own_text))
        TRY_APPEND(analysis->arena, &names, analysis->error, OWN_TEXT_NAME);
    TRY(analysis->text_names = path_base_names(analysis->arena, &names, analysis->error));
    return true;
}

static bool add_own_text(Analysis *analysis, Chunks given, Isa isa) {
    const AnalysisOptions *options = &analysis->options;
    Error *error = analysis->error;
    if (options->own_tokens.value > MOST_OWN_TOKENS)
        FAIL_USAGE(error, "at most %d tokens can be generated", MOST_OWN_TOKENS);
    const size_t count = count_own_chunks(analysis, given);
    analysis->text = given;
    if (!count && given.count) {
        if (options->own_text.save_path)
            FAIL_USAGE(error, "--save-text has nothing to save, since no text is generated");
        return true;
    }

    analysis->text.count += max_u64(count, 1);
    TRY(analysis->text.tokens = ARENA_NEW(analysis->arena, int32_t, chunks_tokens(analysis->text), error));
    if (given.count)
        memcpy(analysis->text.tokens, given.tokens, chunks_tokens(given) * sizeof *given.tokens);
    analysis->own_text = (OwnText){
        .generator = {.purpose = PURPOSE_CALIBRATION, .chunks = chunks_slice(analysis->text, given.count, SIZE_MAX)},
        .destination = &analysis->destination};
    return own_text_plan(analysis->arena, analysis->original, options->own_text, isa, &analysis->own_text, error);
}

static bool hold_out(Analysis *analysis) {
    const Chunks all = analysis->text;
    if (all.count < 2)
        FAIL(analysis->error, "%s: too little text: --distill needs two chunks, so that one can judge it",
             analysis->text_names);

    const size_t count =
        min_u64(divide_up(all.count, HOLD_OUT_ONE_CHUNK_IN), divide_up(MAX_HELD_OUT_TOKENS, all.length));
    analysis->chunks = chunks_slice(all, 0, all.count - count);
    analysis->held_out = chunks_slice(all, all.count - count, count);
    return true;
}

bool analysis_plan_text(Analysis *analysis, Isa isa) {
    ChunkOptions options = analysis->options.text;
    options.parse_special = true;
    Chunks given = {.length = chunk_length_of(&options)};
    TRY(warn_of_long_chunks(analysis->original, given.length, analysis->notes, analysis->error));
    if (options.paths.count)
        TRY(read_text(analysis->arena, analysis->original, &options, &given, analysis->notes, analysis->error));

    TRY(add_own_text(analysis, given, isa));
    TRY(name_texts(analysis));
    analysis->chunks = analysis->text;
    if (analysis->options.distill)
        TRY(hold_out(analysis));
    return true;
}

// The file holds a checkpoint, and then the tokens.
typedef struct {
    StageFiles files;
    Chunks chunks;
} TextFile;

static size_t token_bytes(Chunks chunks) { return chunks_tokens(chunks) * sizeof *chunks.tokens; }

static bool save_wave(void *context, size_t sequences_done, Error *error) {
    const TextFile *file = context;
    TRY(work_write(file->files.scratch, CHECKPOINT_BYTES, file->chunks.tokens, token_bytes(file->chunks), error));
    return checkpoint_write(&file->files, (Checkpoint){.done = sequences_done}, error);
}

static bool generate_or_read(Arena *arena, Analysis *analysis, Progress *progress) {
    const Generator *generator = &analysis->own_text.generator;
    Error *error = analysis->error;
    const char *path = analysis_text_path(analysis);
    TRY(path);
    const size_t bytes = token_bytes(generator->chunks);
    const WorkFile *finished = work_file_find(arena, path, CHECKPOINT_BYTES + bytes);
    if (finished) {
        progress->total -= generator_work(generator, 0);
        return work_read(finished, CHECKPOINT_BYTES, generator->chunks.tokens, bytes, error);
    }

    TextFile file = {.chunks = generator->chunks};
    Checkpoint saved;
    TRY(folder_create(analysis->folder, error));
    TRY(file.files.scratch = work_file_start(arena, path, CHECKPOINT_BYTES + bytes, true, error));
    TRY(checkpoint_read(&file.files, &saved, error));
    TRY(work_read(file.files.scratch, CHECKPOINT_BYTES, generator->chunks.tokens, bytes, error));

    const size_t done = min_u64(saved.done, generator->waves.sequences);
    progress->total -= generator_work(generator, 0) - generator_work(generator, done);
    if (generator_run(generator, done, (WaveHook){save_wave, &file}, progress, error))
        return work_file_finish(file.files.scratch, error);

    Error ignored;
    if (checkpoint_read(&file.files, &saved, &ignored) && !saved.done)
        path_remove(file.files.scratch->input.path, &ignored);
    return false;
}

static void swap_chunks(Chunks chunks, size_t first, size_t second) {
    int32_t *a = chunks.tokens + first * chunks.length, *b = chunks.tokens + second * chunks.length;
    for (size_t i = 0; i < chunks.length; i++) {
        const int32_t token = a[i];
        a[i] = b[i];
        b[i] = token;
    }
}

// Evenly spaced chunks are like the rest. Those that are held out go to the end, and those for sensitivities first.
static void arrange_chunks(const Analysis *analysis) {
    const size_t kept = analysis->chunks.count, held = analysis->held_out.count;
    for (size_t i = 0; i < held; i++)
        swap_chunks(analysis->text, (2 * i + 1) * kept / (2 * held), kept + i); // the middle of the i-th stretch

    const size_t measured = analysis->sensitivity.chunks.count;
    for (size_t i = 0; i < measured; i++)
        swap_chunks(analysis->text, i, i * kept / measured);
}

bool analysis_complete_text(Analysis *analysis, Progress *progress) {
    if (own_text_is_wanted(&analysis->own_text)) {
        TRY(own_text_identify(analysis->arena, &analysis->own_text, progress->execution, analysis->error));
        Arena arena = {0};
        const bool ok = generate_or_read(&arena, analysis, progress);
        arena_free(&arena);
        TRY(ok);
        TRY(own_text_save(&analysis->own_text, analysis->error));
    }
    arrange_chunks(analysis);
    return true;
}

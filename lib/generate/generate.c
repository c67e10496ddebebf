// Takes waves of sequences through the network, a token of each at a time.
#include "generate/generate.h"

#include "base/numbers.h"
#include "execution/tasks.h"
#include "network/batch.h"
#include "network/open.h"

// Drawing a token is far noisier than these products.
#define GENERATION_PRECISION PRECISION_INT8

// No run has so many sequences that two purposes' numbers would meet.
static const uint64_t seeds[] = {[PURPOSE_CALIBRATION] = 0, [PURPOSE_EVALUATION] = (uint64_t)1 << 62};

typedef struct {
    const Generator *generator;
    Batch batch;
    Sequence *sequences;
    int32_t *newest;     // each sequence's last token
    const float *logits; // for the token after that
    size_t first, count; // the sequences' numbers
} Wave;

bool generator_open(Arena *arena, const Network *model, Tokenizer *tokenizer, uint64_t memory_limit, Isa isa,
                    Generator *generator, Error *error) {
    if (!model->spec.causal)
        FAIL(error, "%s: attention.causal is false, so it cannot write text; give it one", model->path);
    const size_t length = sequence_length_for(generator->chunks.length);
    TRY(generator->network = network_open(arena, &model->model, model->path, length, error));
    TRY(network_lay_out_states(arena, generator->network, TYPE_BF16, error));
    if (!script_make(tokenizer, length, &generator->script, error))
        FAIL_WITHIN(error, "%s", model->path);

    const Dot dot = gemm_choose_dot(GENERATION_PRECISION, model->width, isa);
    generator->waves = waves_plan(generator->network, generator->chunks, dot, memory_limit);
    return true;
}

uint64_t generator_work(const Generator *generator, size_t first) {
    const Waves *waves = &generator->waves;
    return (waves->sequences - first) * (waves->length - 1) * network_steps(generator->network);
}

static void record_tokens(const Wave *wave, size_t position) {
    const Waves *waves = &wave->generator->waves;
    const Chunks chunks = wave->generator->chunks;
    for (size_t i = 0; i < wave->count; i++) {
        const size_t number = wave->first + i, place = number % waves->per_chunk * waves->length + position;
        if (place < chunks.length)
            chunks.tokens[number / waves->per_chunk * chunks.length + place] = wave->newest[i];
    }
}

// The embedding may have more rows than the vocabulary has tokens.
static bool draw_token(void *context, uint64_t index, Worker *worker) {
    const Wave *wave = context;
    const Generator *generator = wave->generator;
    const size_t count = generator->script.tokenizer->size;
    float *room = worker_scratch(worker, count * sizeof(float));
    TRY(room);

    Sequence *sequence = &wave->sequences[index];
    const float *logits = wave->logits + index * generator->network->vocabulary;
    const int32_t drawn = sample_token(row_kernels_for(worker->isa), logits, count, room, &sequence->random);
    if (drawn < 0)
        FAIL(worker->error, "%s: an activation is not finite after tensor %s; the model is damaged",
             generator->network->path, network_tensor(generator->network, generator->network->output)->name);
    wave->newest[index] = sequence_next(&generator->script, sequence, drawn);
    return true;
}

static bool run_wave(Wave *wave, Error *error) {
    const Generator *generator = wave->generator;
    batch_restart_sequences(&wave->batch);
    for (size_t i = 0; i < wave->count; i++)
        wave->newest[i] =
            sequence_start(&generator->script, seeds[generator->purpose], wave->first + i, &wave->sequences[i]);
    record_tokens(wave, 0);

    for (size_t position = 1; position < generator->waves.length; position++) {
        TRY(batch_run(&wave->batch, (Chunks){.tokens = wave->newest, .length = 1, .count = wave->count}, NULL, error));
        TRY(wave->logits = batch_logits(&wave->batch, error));
        TRY(run_tasks(wave->count, draw_token, wave, graph_execution(wave->batch.pass.graph), error));
        record_tokens(wave, position);
    }
    return model_check_unchanged(&generator->network->model, 0, generator->network->model.tensors.count, error);
}

static bool run_waves(Arena *arena, Wave *wave, WaveHook hook, Progress *progress, Error *error) {
    const Generator *generator = wave->generator;
    const Waves *waves = &generator->waves;
    gk_graph *graph = graph_in_arena(arena, progress->execution, error);
    TRY(graph);
    graph_set_precision(graph, GENERATION_PRECISION);
    TRY(batch_start_sequences(arena, generator->network, graph, waves->wave, 1, progress, &wave->batch, error));
    TRY(wave->sequences = ARENA_NEW(arena, Sequence, waves->wave, error));
    TRY(wave->newest = ARENA_NEW(arena, int32_t, waves->wave, error));

    generator->network->room_to_keep = waves->kept_bytes;
    for (; wave->first < waves->sequences; wave->first += wave->count) {
        wave->count = min_u64(waves->wave, waves->sequences - wave->first);
        TRY(run_wave(wave, error));
        if (hook.after_wave)
            TRY(hook.after_wave(hook.context, wave->first + wave->count, error));
    }
    return true;
}

bool generator_run(const Generator *generator, size_t first, WaveHook hook, Progress *progress, Error *error) {
    Arena arena = {0};
    Wave wave = {.generator = generator, .first = first};
    const bool ok = run_waves(&arena, &wave, hook, progress, error);
    network_release(generator->network);
    arena_free(&arena);
    return ok;
}

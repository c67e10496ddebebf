// Runs sequences in slices of the given lengths, and prints how far their logits are from those of whole chunks.
#include "network/batch.h"
#include "network/open.h"

#include <math.h>
#include <stdlib.h>

enum { SEQUENCES = 3, MAX_SLICES = 1024 };

typedef struct {
    size_t lengths[MAX_SLICES];
    size_t count, total, longest;
    TensorType cache_type;
} Slices;

// [vocabulary, tokens, sequences], until the graph is next used.
static const float *logits_of(const Batch *batch, Error *error) {
    Pass pass = batch_slice(batch, 0, SEQUENCES);
    gk_tensor *logits = pass_step(&pass, network_steps(pass.network), pass_input(&pass, batch->residuals));
    TRY(graph_compute(pass.graph, &logits, 1, error));
    return gk_data(logits);
}

// Each sequence has its own tokens, which depend only on their positions.
static bool run_tokens(Arena *arena, Batch *batch, size_t first, size_t length, Error *error) {
    int32_t *tokens = ARENA_NEW(arena, int32_t, SEQUENCES * length, error);
    TRY(tokens);
    for (size_t i = 0; i < SEQUENCES * length; i++) {
        const size_t sequence = i / length, position = first + i % length;
        tokens[i] =
            (int32_t)((position * position * 31 + (sequence + 1) * (position + 7)) % batch->pass.network->vocabulary);
    }
    return batch_run(batch, (Chunks){.tokens = tokens, .length = length, .count = SEQUENCES}, NULL, error);
}

static bool compare(Arena *arena, const char *path, const Slices *slices, Error *error) {
    Execution execution = {.threads = 2};
    Progress progress = {.execution = &execution};
    Model model;
    TRY(isa_choose(&execution.isa, error));
    TRY(model_open(arena, path, &model, error));
    Network *network = network_open(arena, &model, path, slices->total, error);
    TRY(network);

    Batch whole, stepped;
    TRY(batch_start(arena, network, graph_in_arena(arena, &execution, error), SEQUENCES, &progress, &whole, error));
    TRY(run_tokens(arena, &whole, 0, slices->total, error));
    const float *expected = logits_of(&whole, error);
    TRY(expected);

    TRY(network_lay_out_states(arena, network, slices->cache_type, error));
    TRY(batch_start_sequences(arena, network, graph_in_arena(arena, &execution, error), SEQUENCES, slices->longest,
                              &progress, &stepped, error));
    double gap = 0, mean_gap = 0, largest = 0;
    for (size_t slice = 0, first = 0; slice < slices->count; first += slices->lengths[slice++]) {
        const size_t values = slices->lengths[slice] * network->vocabulary;
        TRY(run_tokens(arena, &stepped, first, slices->lengths[slice], error));
        const float *found = logits_of(&stepped, error);
        TRY(found);
        for (size_t i = 0; i < SEQUENCES * values; i++) {
            const double wanted = expected[(i / values * slices->total + first) * network->vocabulary + i % values];
            if (!isfinite(wanted - found[i]))
                FAIL(error, "a logit is not finite");
            gap = fmax(gap, fabs(wanted - found[i]));
            mean_gap += fabs(wanted - found[i]) / (double)(SEQUENCES * slices->total * network->vocabulary);
            largest = fmax(largest, fabs(wanted));
        }
    }
    printf("{\"gap\": %g, \"mean_gap\": %g, \"largest\": %g}\n", gap, mean_gap, largest);
    return true;
}

int main(int argc, char **argv) {
    if (argc < 3 || argc - 2 > MAX_SLICES) {
        fputs("usage: stepped-logits MODEL LENGTH...\n", stderr);
        return 2;
    }
    Slices slices = {.cache_type = getenv("BF16_CACHE") ? TYPE_BF16 : TYPE_F32};
    for (int i = 2; i < argc; i++) {
        const size_t length = strtoul(argv[i], NULL, 10);
        slices.lengths[slices.count++] = length;
        slices.total += length;
        slices.longest = length > slices.longest ? length : slices.longest;
    }

    Arena arena = {0};
    Error error;
    const bool ok = compare(&arena, argv[1], &slices, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    arena_free(&arena);
    return ok ? 0 : 1;
}

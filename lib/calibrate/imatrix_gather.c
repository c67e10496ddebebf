// Sums the squares of each product's input.
#include "calibrate/imatrix_gather.h"

// What one use of the current slice adds to its entry.
typedef struct {
    Activations entry;
    double *squares; // shared by the uses that have one input
} Addition;

typedef struct {
    Arena *arena;
    ActivationTotals *totals;
    Addition additions[MAX_USES];
} Gatherer;

static size_t expert_count(const Use *use) { return use->ends ? node_count(use->ends) : 1; }

// Where the sums of this use's squares will be. NULL if the graph has failed.
static double *ask_for_squares(const Gatherer *gatherer, const Pass *pass, size_t index, Outputs *outputs) {
    const Use *use = &pass->uses[index];
    for (size_t i = 0; i < index; i++)
        if (pass->uses[i].input == use->input && pass->uses[i].ends == use->ends)
            return gatherer->additions[i].squares;

    double *squares = graph_allocate(pass->graph, node_columns(use->input) * expert_count(use), sizeof *squares);
    TRY(squares);
    outputs_add(pass->graph, outputs, node_add_squares(use->input, use->ends, squares));
    if (use->ends)
        outputs_add(pass->graph, outputs, use->ends);
    return squares;
}

static bool plan_additions(void *context, Pass *pass, Outputs *outputs, Error *error) {
    Gatherer *gatherer = context;
    for (size_t i = 0; i < pass->use_count; i++) {
        const Use *use = &pass->uses[i];
        const Activations *entry =
            totals_entry(gatherer->arena, gatherer->totals, network_tensor(pass->network, use->tensor)->name,
                         node_columns(use->input), expert_count(use), error);
        TRY(entry);
        gatherer->additions[i] = (Addition){.entry = *entry, .squares = ask_for_squares(gatherer, pass, i, outputs)};
    }
    return graph_check(pass->graph, error);
}

static void add_to_entries(void *context, const Pass *pass) {
    const Gatherer *gatherer = context;
    for (size_t i = 0; i < pass->use_count; i++) {
        const Use *use = &pass->uses[i];
        const Activations *entry = &gatherer->additions[i].entry;
        for (size_t place = 0; place < entry->columns * entry->experts; place++)
            entry->sums[place] += gatherer->additions[i].squares[place];
        for (size_t expert = 0; expert < expert_count(use); expert++)
            entry->counts[expert] += (double)group_rows(use->ends, expert, node_rows(use->input)).count;
    }
}

bool imatrix_gather(Arena *arena, ActivationTotals *totals, Batch *batch, Chunks chunks, Error *error) {
    Gatherer gatherer = {.arena = arena, .totals = totals};
    const Watcher watcher = {.before = plan_additions, .after = add_to_entries, .context = &gatherer};
    TRY(batch_run(batch, chunks, &watcher, error));
    TRY(batch_step(batch, network_steps(batch->pass.network), &watcher, error));
    totals->chunk_count += chunks.count;
    return true;
}

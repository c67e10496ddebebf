// Sums the squares of each product's input.
#include "calibrate/gather.h"

static bool add_sums(void *context, Pass *pass, Outputs *outputs, Error *error) {
    Gatherer *gatherer = context;
    for (size_t i = 0; i < pass->use_count; i++) {
        const Use *use = &pass->uses[i];
        const Activations *entry =
            totals_entry(gatherer->arena, gatherer->totals, network_tensor(pass->network, use->tensor)->name,
                         node_columns(use->input), use->ends ? node_count(use->ends) : 1, error);
        TRY(entry);
        gatherer->counts[i] = entry->counts;
        outputs_add(pass->graph, outputs, node_add_squares(use->input, use->ends, entry->sums));
        if (use->ends)
            outputs_add(pass->graph, outputs, use->ends);
    }
    return true;
}

static void add_counts(void *context, const Pass *pass) {
    const Gatherer *gatherer = context;
    for (size_t i = 0; i < pass->use_count; i++) {
        const Use *use = &pass->uses[i];
        for (size_t expert = 0; expert < (use->ends ? node_count(use->ends) : 1); expert++)
            gatherer->counts[i][expert] += (double)group_rows(use->ends, expert, node_rows(use->input)).count;
    }
}

bool gather_batch(Gatherer *gatherer, Batch *batch, Chunks chunks, Error *error) {
    const Watcher watcher = {add_sums, add_counts, gatherer};
    TRY(batch_run(batch, chunks, &watcher, error) &&
        batch_step(batch, network_steps(batch->pass.network), &watcher, error));
    gatherer->totals->chunk_count += chunks.count;
    return true;
}

// Takes the text through the steps, and keeps the checkpoint that lets a later run go on.
#include "calibrate/sequential.h"

#include "base/system.h"
#include "calibrate/input_group.h"

// A checkpoint waits for the disk. This is the most work that a crash loses, besides the current step.
enum { SECONDS_BETWEEN_CHECKPOINTS = 30 };

static bool use_calibrated_tensor(Arena *arena, const Calibration *calibration, size_t tensor, Error *error) {
    if (!calibrated_holds(calibration->results[0], tensor))
        return true;
    const Tensor *data = calibrated_tensor(arena, calibration->results[0], tensor, error);
    TRY(data);
    network_replace(calibration->quantized, tensor, data);
    return true;
}

static bool is_wanted(const Calibration *calibration, const size_t *tensors, size_t count) {
    for (size_t result = 0; result < calibration->result_count; result++)
        for (size_t i = 0; i < count; i++)
            if (calibrated_holds(calibration->results[result], tensors[i]))
                return true;
    return false;
}

static Pass outline_step(const Step *step) {
    const Calibration *calibration = step->calibration;
    gk_graph_clear(calibration->graph);
    Pass outline = {.network = calibration->original,
                    .graph = calibration->graph,
                    .chunks = chunks_slice(calibration->chunks, 0, 1),
                    .outline = true};
    pass_step(&outline, step->number, pass_input(&outline, NULL));
    return outline;
}

static uint64_t cost_of_step(const Step *step) {
    const Calibration *calibration = step->calibration;
    const size_t embedding = calibration->original->embedding;
    uint64_t cost = step->number == 0 ? cost_of_tensor(&calibration->costs, embedding, calibration->result_count) : 0;

    const Pass outline = outline_step(step);
    for (const Use *use = outline.uses; use < outline.uses + outline.use_count; use++)
        if (use->tensor != embedding)
            cost += cost_of_tensor(&calibration->costs, use->tensor, calibration->result_count);
    return cost;
}

static void find_down_projection(const Calibration *calibration, const Pass *outline, size_t up_use,
                                 InputGroup *group) {
    const Use *up = &outline->uses[up_use];
    for (const Use *use = up; use < outline->uses + outline->use_count && !group->derives; use++) {
        if (use->input != up->hidden || !calibration->sensitivity->matrices[use->tensor].outputs.size)
            continue;
        group->derives = true;
        group->up = up->tensor;
        group->up_use = up_use;
        group->down = use->tensor;
    }
}

// Groups a step's matrices by their input, in the order of the forward pass, and counts the groups that have any to
// round. A tied output matrix was rounded as the embedding.
static size_t find_input_groups(const Step *step, InputGroup groups[MAX_USES]) {
    const Calibration *calibration = step->calibration;
    const Pass outline = outline_step(step);
    size_t count = 0;
    for (size_t i = 0; i < outline.use_count; i++) {
        const Use *use = &outline.uses[i];
        if (!use->input || use->tensor == calibration->original->embedding ||
            !sensitivity_covers(calibration->sensitivity, use->tensor))
            continue;
        InputGroup *group = groups;
        while (group < groups + count && outline.uses[group->first_use].input != use->input)
            group++;
        if (group == groups + count)
            groups[count++] = (InputGroup){.first_use = i, .writes_residual = use->writes_residual};
        group->tensors[group->count++] = use->tensor;
        if (use->hidden && is_wanted(calibration, &use->tensor, 1))
            find_down_projection(calibration, &outline, i, group);
    }

    size_t wanted = 0;
    for (size_t i = 0; i < count; i++)
        if (is_wanted(calibration, groups[i].tensors, groups[i].count))
            groups[wanted++] = groups[i];
    return wanted;
}

// If an earlier run has made the step's tensors, they are only put in place.
static bool run_step(Arena *arena, Step *step, bool already_done, Error *error) {
    const Calibration *calibration = step->calibration;
    const Network *network = calibration->original;
    if (step->number == 0 && is_wanted(calibration, &network->embedding, 1)) {
        if (!already_done)
            TRY(embedding_quantize(calibration, error));
        TRY(use_calibrated_tensor(arena, calibration, network->embedding, error));
    }

    InputGroup groups[MAX_USES];
    const size_t group_count = find_input_groups(step, groups);
    const bool corrects = calibration->method.corrects;
    if (!already_done && !corrects)
        TRY(input_groups_quantize(step, groups, group_count, error));
    for (const InputGroup *group = groups; group < groups + group_count; group++) {
        if (!already_done && corrects)
            TRY(input_groups_quantize(step, group, 1, error));
        for (size_t i = 0; i < group->count; i++)
            TRY(use_calibrated_tensor(arena, calibration, group->tensors[i], error));
    }

    const bool is_head = step->number == network_steps(network);
    if (!already_done && !is_head) {
        if (!step->original_advanced)
            TRY(step_advance(step, ORIGINAL, error));
        if (corrects)
            TRY(step_advance(step, QUANTIZED, error));
    }
    network_recycle(calibration->original);
    network_recycle(calibration->quantized);
    return true;
}

bool calibration_clear_checkpoint(const Calibration *calibration, Error *error) {
    return checkpoint_write(&calibration->files, (Checkpoint){0}, error);
}

// Runs step `number`, and moves `reached` past it. The slot of the `saved` checkpoint stays as it is.
static bool take_step(Arena *arena, Step *step, size_t number, Checkpoint saved, Checkpoint *reached, Error *error) {
    step->number = number;
    step->original_advanced = false;
    step->read_slot = reached->slot % STATE_SLOTS;
    step->write_slot = 0;
    while (step->write_slot == step->read_slot || step->write_slot == saved.slot)
        step->write_slot++;

    const bool already_done = number < reached->done;
    TRY(run_step(arena, step, already_done, error));
    if (already_done) {
        step->calibration->progress->total -= cost_of_step(step);
        return true;
    }
    *reached = (Checkpoint){.done = number + 1, .slot = step->write_slot};
    return progress_add(step->calibration->progress, cost_of_step(step), error);
}

bool calibration_run(Arena *arena, const Calibration *calibration, Error *error) {
    Step *step = ARENA_NEW(arena, Step, 1, error);
    TRY(step);
    Checkpoint saved;
    TRY(step_start(arena, calibration, step, error));
    TRY(checkpoint_read(&calibration->files, &saved, error));

    Checkpoint reached = saved;
    double saved_at = system_seconds();
    for (size_t number = 0; number <= network_steps(calibration->original); number++) {
        if (!take_step(arena, step, number, saved, &reached, error)) {
            Error ignored;
            checkpoint_write(&calibration->files, reached, &ignored);
            return false;
        }
        if (system_seconds() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS) {
            TRY(checkpoint_write(&calibration->files, reached, error));
            saved = reached;
            saved_at = system_seconds();
        }
    }

    network_release(calibration->original);
    network_release(calibration->quantized);
    if (calibration->distills)
        TRY(checkpoint_write(&calibration->files, reached, error));
    return true;
}

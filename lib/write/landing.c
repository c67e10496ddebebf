// Takes one plan's files from creation to their final names.
#include "write/landing.h"

// Whether a file under a shard's name is one that this run must replace or, as one part of a job, clear away.
static bool is_in_the_way(const Landing *landing, size_t index) {
    const char *path = landing->plan->shards.items[index].path;
    if (landing->states[index] == SHARD_KEEP || path_status(path).kind == PATH_MISSING)
        return false;
    return landing->states[index] != SHARD_OTHER_PART || !shard_is_at(landing->plan, index, path);
}

bool landing_start(Arena *arena, const Plan *plan, const Destination *destination, Landing *landing, Error *error) {
    *landing = (Landing){arena, plan, ARENA_NEW(arena, ShardAction, plan->shards.count, error), destination};
    TRY(landing->states);
    for (size_t i = 0; i < plan->shards.count; i++) {
        landing->states[i] = plan->shards.items[i].action;
        landing->staging = landing->staging || (plan->is_set && is_in_the_way(landing, i));
    }
    return true;
}

static bool write_header(const Shard *shard, const OutputFile *file, Error *error) {
    Arena arena = {0};
    size_t size = 0;
    char *bytes = header_to_bytes(&arena, &shard->header, &size, error);
    if (bytes && shard->action == SHARD_FILL)
        memcpy(bytes, UNFINISHED_MAGIC, 4); // NOLINT(bugprone-not-null-terminated-result)
    const bool ok = bytes && output_write(file, 0, bytes, size, error);
    arena_free(&arena);
    return ok;
}

const OutputFile *landing_open_shard(Landing *landing, size_t index, Error *error) {
    const Shard *shard = &landing->plan->shards.items[index];
    OutputFile *file = index ? &landing->later : &landing->first;
    TRY(shard->action == SHARD_FILL ? output_open_in_place(shard->path, file, error)
                                    : output_create(landing->arena, shard->path, file, error));
    TRY(write_header(shard, file, error) && output_reserve(file, shard->size, error));
    return file;
}

static bool publish(const Landing *landing, size_t index, OutputFile *file, Error *error) {
    const Shard *shard = &landing->plan->shards.items[index];
    if (shard->action == SHARD_FILL)
        TRY(output_write(file, 0, GGUF_MAGIC, 4, error) && output_sync(file, error));
    TRY(output_publish(file, shard->path, shard->action == SHARD_REPLACE || landing->destination->force, error));
    landing->states[index] = SHARD_KEEP;
    return true;
}

bool landing_close_shard(Landing *landing, size_t index, Error *error) {
    const Shard *shard = &landing->plan->shards.items[index];
    TRY(output_sync(index ? &landing->later : &landing->first, error));
    // A tile that was read while an input was being rewritten would be silently wrong.
    TRY(model_check_unchanged(landing->plan->model, shard->first_tensor, shard_end(shard), error));
    if (!index)
        return true;
    if (!landing->staging)
        return publish(landing, index, &landing->later, error);
    TRY(output_publish(&landing->later, shard->staging_path, true, error));
    landing->states[index] = SHARD_STAGED;
    return true;
}

// The first shard goes last, since other tools' later shards are recognised by it. Any gap makes a set unloadable.
static bool clear_old_set(const Landing *landing, Error *error) {
    for (size_t i = landing->plan->shards.count; i--;)
        if (is_in_the_way(landing, i))
            TRY(path_remove(landing->plan->shards.items[i].path, error));
    return true;
}

static bool land_later_shards(const Landing *landing, Error *error) {
    for (size_t i = 1; i < landing->plan->shards.count; i++) {
        const Shard *shard = &landing->plan->shards.items[i];
        if (landing->states[i] == SHARD_STAGED) {
            TRY(path_rename(shard->staging_path, shard->path, true, error));
            landing->states[i] = SHARD_KEEP;
        } else if (landing->states[i] == SHARD_KEEP) {
            TRY(path_remove(shard->staging_path, error)); // an interrupted run may have left one
        }
    }
    return true;
}

static bool land(Landing *landing, Folder folder, Error *error) {
    const Plan *plan = landing->plan;
    if (landing->staging) {
        TRY(clear_old_set(landing, error));
        folder_sync(folder);
    }
    if (plan->shards.count > 1) {
        TRY(land_later_shards(landing, error));
        folder_sync(folder);
    }
    if (landing->first.state != OUTPUT_CLOSED)
        TRY(publish(landing, 0, &landing->first, error));
    folder_sync(folder);
    return true;
}

bool landing_finish(Landing *landing, Error *error) {
    const char *folder = path_folder(landing->arena, landing->plan->shards.items[0].path, error);
    TRY(folder);
    // Only the parts of one job can race each other.
    const Folder opened = folder_open(folder, landing->staging && landing->destination->part_count);
    const bool ok = land(landing, opened, error);
    folder_close(opened);
    return ok;
}

void landing_abandon(Landing *landing, Error *error) {
    output_discard(&landing->first);
    output_discard(&landing->later);
    const Plan *plan = landing->plan;
    const char *example = NULL;
    size_t finished = 0;
    for (size_t i = 0; plan->is_set && i < plan->shards.count; i++) {
        const Shard *shard = &plan->shards.items[i];
        if (landing->states[i] != SHARD_KEEP && landing->states[i] != SHARD_STAGED)
            continue;
        example = landing->states[i] == SHARD_KEEP ? shard->path : shard->staging_path;
        finished++;
    }
    if (finished)
        error_append(error, " (finished shards are kept for --resume: %zu, up to %s)", finished, example);
}

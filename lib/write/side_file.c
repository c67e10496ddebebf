// Checks and writes results that are not models.
#include "write/side_file.h"

bool destination_add_inputs(Arena *arena, Destination *destination, const Model *model, Error *error) {
    for (size_t i = 0; i < model->files.count; i++)
        TRY_APPEND(arena, &destination->other_inputs, error, model->files.items[i]->path);
    return true;
}

bool file_starts_with(Arena *arena, const char *path, const char *start) {
    Error ignored;
    const InputFile *file = input_open(arena, path, &ignored);
    char *found = ARENA_NEW(arena, char, strlen(start) + 1, &ignored);
    return file && found && input_read(file, 0, found, strlen(start), &ignored) && text_equals(found, start);
}

bool side_file_check(Arena *arena, SideFile *side, uint64_t size, const Destination *destination, Error *error) {
    TRY(side->path = path_follow_link(arena, side->path, error));
    const PathStatus status = path_status(side->path);
    for (size_t i = 0; i < destination->other_inputs.count; i++)
        if (same_file(status, path_status(destination->other_inputs.items[i])))
            FAIL(error, "%s: is an input of this run; choose another output", side->path);
    if (status.kind != PATH_MISSING && status.kind != PATH_FILE)
        FAIL(error, "%s: is not a regular file; choose another output", side->path);
    side->fills = status.kind == PATH_FILE && !status.size;
    side->replaces = status.kind == PATH_FILE;
    if (side->replaces && !side->fills && destination->no_clobber)
        FAIL(error, "%s: exists, and --no-clobber is set", side->path);
    if (side->replaces && !side->fills && !destination->force && !side->is_earlier_result(arena, side->path))
        FAIL(error, "%s: exists, and is not an earlier result of this kind; use --force to replace it", side->path);
    const char *folder = path_folder(arena, side->path, error);
    uint64_t free_bytes = 0;
    TRY(folder && folder_check_writable(folder, &free_bytes, error));
    if (size > free_bytes)
        FAIL(error, "%s: needs %s, and only %s is free", side->path, text_from_size(size).text,
             text_from_size(free_bytes).text);
    return true;
}

static void discard(void *file) { output_discard(file); }

bool side_file_start(Arena *arena, SideFile *side, Error *error) {
    return arena_defer(arena, discard, &side->file, error) &&
           (side->fills ? output_open_in_place(side->path, &side->file, error)
                        : output_create(arena, side->path, &side->file, error));
}

bool side_file_finish(Arena *arena, SideFile *side, Error *error) {
    const char *folder_path = path_folder(arena, side->path, error);
    TRY(folder_path && output_sync(&side->file, error) &&
        output_publish(&side->file, side->path, side->replaces, error));
    const Folder folder = folder_open(folder_path, false);
    folder_sync(folder);
    folder_close(folder);
    side->replaces = true;
    side->fills = false; // a later version must not put this one at risk
    return true;
}

bool side_file_write(SideFile *side, const void *bytes, size_t size, Error *error) {
    Arena arena = {0};
    const bool ok = side_file_start(&arena, side, error) && output_write(&side->file, 0, bytes, size, error) &&
                    side_file_finish(&arena, side, error);
    arena_free(&arena);
    return ok;
}

// Opens the files of a source folder.
#include "model/folder.h"

#include "base/numbers.h"
#include "gguf/header.h"

#define MAX_TEXT_BYTES (256 * MIB)

const char *source_path(const SourceFolder *folder, const char *name) {
    return arena_format(folder->arena, folder->error, "%s%s%s", folder->path,
                        text_ends_with(folder->path, "/") ? "" : "/", name);
}

bool source_has(const SourceFolder *folder, const char *name) {
    const char *path = source_path(folder, name);
    return !path || path_is_taken(path);
}

InputFile *source_open_file(const SourceFolder *folder, const char *name) {
    const char *path = source_path(folder, name);
    InputFile *file = path ? input_open(folder->arena, path, folder->error) : NULL;
    TRY(file && header_reject_failed_download(file, folder->error));
    TRY_APPEND(folder->arena, &folder->model->files, folder->error, file);
    if (folder->model->files.count > MAX_OPEN_FILES)
        input_park(file);
    return file;
}

char *source_text(const SourceFolder *folder, Arena *arena, const char *name) {
    InputFile *file = source_open_file(folder, name);
    TRY(file);
    input_park(file);
    return input_read_text(arena, file->path, min_u64(file->status.size, MAX_TEXT_BYTES), folder->error);
}

bool source_json(const SourceFolder *folder, const char *name, const cJSON **json) {
    *json = NULL;
    if (!source_has(folder, name))
        return true;
    const char *text = source_text(folder, folder->arena, name), *path = source_path(folder, name);
    return text && path && (*json = json_parse(folder->arena, text, path, folder->error));
}

bool source_check_inside(const SourceFolder *folder, const char *from, const char *name) {
    if (*name == '/' || text_starts_with(name, "../") || strstr(name, "/../"))
        FAIL(folder->error, "%s: points outside the folder, to %s", source_path(folder, from), name);
    return true;
}

// A folder of files that a model or an adapter is read from.
#pragma once

#include "base/json.h"
#include "base/notes.h"
#include "model/model.h"

typedef struct {
    Arena *arena;
    const char *path;
    Model *model; // gains every file that is opened, so that none becomes an output
    Notes *notes;
    Error *error;
} SourceFolder;

const char *source_path(const SourceFolder *folder, const char *name);
// A broken link counts, so that it is reported rather than passed over.
bool source_has(const SourceFolder *folder, const char *name);
// Refuses a Git LFS pointer.
InputFile *source_open_file(const SourceFolder *folder, const char *name);
// The text belongs to `arena`.
char *source_text(const SourceFolder *folder, Arena *arena, const char *name);
// Gives NULL, and succeeds, if there is no such file.
bool source_json(const SourceFolder *folder, const char *name, const cJSON **json);
// Fails if a name that the file `from` gives would lead out of the folder.
bool source_check_inside(const SourceFolder *folder, const char *from, const char *name);

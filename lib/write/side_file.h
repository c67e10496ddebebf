// Results that are not models, such as an imatrix or a report. The same rules protect existing files.
#pragma once

#include "base/output_file.h"
#include "write/destination.h"

typedef struct {
    const char *path;
    // Whether an existing file is an earlier result of this kind, which may be replaced.
    bool (*is_earlier_result)(Arena *arena, const char *path);
    bool replaces, fills; // set by the check
    OutputFile file;
} SideFile;

// `destination->other_inputs` must list every file that the run reads.
bool side_file_check(Arena *arena, SideFile *side, uint64_t size, const Destination *destination, Error *error);
// The arena discards the file unless it has been finished.
bool side_file_start(Arena *arena, SideFile *side, Error *error);
bool side_file_finish(Arena *arena, SideFile *side, Error *error);
// Starts, fills and finishes it.
bool side_file_write(SideFile *side, const void *bytes, size_t size, Error *error);

bool file_starts_with(Arena *arena, const char *path, const char *start);
bool destination_add_inputs(Arena *arena, Destination *destination, const Model *model, Error *error);

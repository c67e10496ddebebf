// A file of intermediate results, read and written at any offset. It has its final name only once it is finished.
#pragma once

#include "base/input_file.h"
#include "base/output_file.h"

#define UNFINISHED_SUFFIX ".unfinished"

typedef struct {
    const char *path; // the final one
    InputFile input;
    OutputFile output;
} WorkFile;

// NULL, with no error, unless a finished file of this size is there. It can only be read.
WorkFile *work_file_find(Arena *arena, const char *path, uint64_t size);
// Starts the unfinished file with zeros, or with what an earlier run left if `keep` is set. One run can hold it.
WorkFile *work_file_start(Arena *arena, const char *path, uint64_t size, bool keep, Error *error);
// Zeros that vanish with the arena or the process. `path` only places them.
WorkFile *work_file_temporary(Arena *arena, const char *path, uint64_t size, Error *error);
// Syncs it, and gives it its final name.
bool work_file_finish(WorkFile *file, Error *error);

static inline bool work_read(const WorkFile *file, uint64_t offset, void *bytes, size_t size, Error *error) {
    return input_read(&file->input, offset, bytes, size, error);
}

static inline bool work_write(const WorkFile *file, uint64_t offset, const void *bytes, size_t size, Error *error) {
    return output_write(&file->output, offset, bytes, size, error);
}

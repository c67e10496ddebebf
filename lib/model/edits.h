// Changes to metadata, as people type them.
#pragma once

#include "base/notes.h"
#include "gguf/metadata.h"

typedef enum {
    EDIT_SET,      // KEY=[TYPE:]VALUE
    EDIT_SET_FILE, // KEY=[TYPE:]PATH
    EDIT_DELETE,   // KEY
    EDIT_RENAME,   // OLD=NEW
} EditKind;

// TYPE is int, float, an exact type such as u32 or str, or one of those with [] for an array, written as JSON.
// Without it, an existing key keeps its type.
typedef struct {
    EditKind kind;
    const char *text;
} Edit;

typedef struct {
    Edit *items;
    size_t count;
} Edits;

bool metadata_edit(Arena *arena, Metadata *metadata, Edit edit, Notes *notes, Error *error);
// The file that the edit reads, or NULL.
const char *edit_input_path(Edit edit);

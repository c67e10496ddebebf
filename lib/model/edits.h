// Changes to metadata, as people type them.
#pragma once

#include "gguf/metadata.h"

// KEY=TYPE:VALUE, where TYPE is int, float, bool, str or an exact type such as u32.
bool metadata_apply_override(Arena *arena, Metadata *metadata, const char *text, Error *error);

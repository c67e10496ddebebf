// Metadata values as people type them.
#pragma once

#include "gguf/metadata.h"

// Fails if the text is not a value of the type, or is out of its range. Not for arrays.
bool value_parse(Arena *arena, ValueType type, const char *text, Value *value, Error *error);

// Resolves a type's name. "int" and "float" name a class: the type of `existing` if that is of the class, or else
// the usual type that holds `text`.
bool value_type_from_name(const char *name, const Value *existing, const char *text, ValueType *type);

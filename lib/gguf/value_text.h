// Metadata values as people type them: [TYPE:]VALUE, with arrays in JSON.
#pragma once

#include "gguf/metadata.h"

// Skips "TYPE:", if the text starts with one.
const char *value_skip_type(const char *text);
// An empty value of the type that `typed_text` starts with. "int" and "float" name a class: the type of `existing` if
// that is of the class, or else the usual type that holds `text`.
Value value_stated_form(const char *typed_text, const Value *existing, const char *text);
// Whether the text could be something other than a string.
bool value_text_is_ambiguous(const char *text);

// Fills a value whose type, and element type, are set. Fails if the text is not of the type or is out of its range.
bool value_parse(Arena *arena, const char *text, Value *value, Error *error);

// Metadata values in reports.
#pragma once

#include "common/print.h"
#include "gguf/metadata.h"

// Unless `full`, long strings and arrays are cut short.
void print_value(Value value, bool full);
// One line: key, type and value.
void print_entry(const MetadataEntry *entry, bool full);
// An object of "type" and "value", and for an array "count". Unless `full`, a long array has "first" for "value".
cJSON *json_value(Value value, bool full);
// The value alone, with every element.
cJSON *json_bare_value(Value value);

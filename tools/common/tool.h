// What every tool does alike: its common options, help, reports and exit status.
#pragma once

#include "base/notes.h"
#include "common/options.h"
#include "common/print.h"
#include "simd/isa.h"

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_GATE };

typedef struct {
    const char *name;
    const char *usage; // what follows the name, then a description
    const char *examples;
    void (*print_more_help)(void); // optional

    Arena arena;
    Error error;
    StringList operands;
    Isa isa;
    uint64_t threads;
    bool quiet, json, strict;
    double started;
    int status; // the exit status if nothing fails
} Tool;

// Parses the command line by the tool's own tables, which end with NULL. Exits after --help or --version.
bool tool_start(Tool *tool, const Option *const *tables, char **words);
// Reports any error and frees the tool. Returns the exit status.
int tool_finish(Tool *tool, bool ok);

// 0 or less means all processors, as in llama.cpp.
OptionParser parse_threads;
void tool_print_notes(const Tool *tool, const Notes *notes);
cJSON *tool_new_report(const Tool *tool);
// Prints the report and deletes it.
void tool_print_report(cJSON *report);

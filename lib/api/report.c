// What the library says about itself and its failures.
#include "api/report.h"

#include <stdio.h>

bool report_outcome(bool ok, const Error *error, gk_error *out) {
    if (!ok && out) {
        out->cancelled = error->kind == ERROR_CANCELLED;
        snprintf(out->message, sizeof out->message, "%s", error->message);
    }
    return ok;
}

const char *gk_version(void) { return GGUFKIT_VERSION; }

// Hands an internal error to a caller of the public API.
#pragma once

#include "base/error.h"

#include <ggufkit/base.h>

// Returns `ok`.
bool report_outcome(bool ok, const Error *error, gk_error *out);

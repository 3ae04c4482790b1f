/* For the commands that take SOURCE [GLOB...]. */
#pragma once

#include "cli/command.h"

/* Calls `print` with the source, and the number of globs that are left for it to match. What a
 * process has beyond its model, such as '*.weight@grad', is first captured, all in one step. */
Status globs_report(const Request *request,
                    bool (*print)(const Request *, const Model *, int glob_count, Error *),
                    Error *error);

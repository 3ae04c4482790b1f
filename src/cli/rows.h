/* What summary and stats share: SOURCE [GLOB...], and the options that choose and order rows. */
#pragma once

#include "cli/command.h"
#include "lines/table.h"

extern const Option rows_options[];

/* Calls `print` with the source, and the number of globs that are left for it to match. What a
 * process has beyond its model, such as '*.weight@grad', is first captured, all in one step.
 * If an argument has a slice, the model is one of the slices that the arguments select. */
Status rows_report(const Request *request,
                   bool (*print)(const Request *, const Model *, int glob_count, Error *),
                   Error *error);

/* The tensors that the table should list, and the column to sort them by, or NONE. */
bool rows_choose(const Request *request, const Table *table, int glob_count, IntVec *tensors,
                 int *column, Error *error);

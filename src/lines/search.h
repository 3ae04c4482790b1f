/* Finding rows by the words that a user types. */
#pragma once

#include "lines/outline.h"

/* The nearest match from `start` on, in `direction` (1 or -1) and round the end; or NONE.
 * It looks inside closed nodes too. */
int outline_search(Outline *outline, const char *query, int start, int direction);

/* True when `text` has each word of the query, in any case. A word with * is a glob. */
bool query_matches(const char *query, const char *text);

/* Keeps the tensors whose path, dtype, kind and shape together match the query. */
void tensors_filter(const Model *model, const char *query, IntVec *tensors);

/* The doubts of figures, in the words that every report uses. */
#pragma once

#include "lines/line.h"
#include "model/model.h"

/* A count of elements, with "≥" before it if some are of unknown shape, and "*" after it if some
 * are stored elements. Every count of parameters is written through this or describe_count. */
const char *doubted_count(Text *text, const char *digits, const Totals *totals);

/* "1,234 params" or "at least 1,234* params". */
void describe_count(Line *line, Style style, const Totals *totals);

/* "* counts stored elements of 3 packed tensors; 2 files left out", with `separator` before each
 * unless the line is empty. `totals` are those that are shown, or NULL for the whole model's. */
void describe_doubts(Line *line, const Doubts *doubts, const Totals *totals, const char *separator);

/* The same after a verdict, which has no count of parameters for a "*" to refer to. */
void describe_doubts_of_verdict(Line *line, const Doubts *doubts);

/* The same in as few words as can be. */
void describe_doubts_briefly(Line *line, const Doubts *doubts);

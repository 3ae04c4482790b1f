/* The Run screen's lines on time: the bar of the phases, and the ranks of a job. */
#pragma once

#include "live/watch.h"
#include "report/run/chart.h"

/* How many lines they take of `height`. It does not change with the cursor or with what the ranks
 * do, so the plot keeps its height. `state` may be NULL. */
int timing_rows(const Run *run, const LiveState *state, int height);

/* Adds that many. The bar is of the cursor's step, or else of the latest ones. */
void timing_add_lines(Page *page, const Chart *chart, const LiveState *state, int height);

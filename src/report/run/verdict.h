/* What `history` concludes from a run, and which command tells more. */
#pragma once

#include "analysis/drift/drift.h"
#include "report/run/chart.h"

/* Adds nothing for a run that went well. `source` is as the user typed it. */
void verdict_add_lines(Page *page, const Chart *chart, const char *source);

/* The same for a screen, whose bar shows a wait for data: no commands. It goes through all steps.
 */
Page *verdict_brief_new(const Chart *chart);

/* The same from the weights of all its checkpoints, once they are measured: a gap, and then lines
 * of which the first says the most. */
Page *verdict_of_drift_new(const Drift *drift);

/* Adds "blow_up", "slowdown" and "first_jump" to the object being written, where there are such.
 * `drift` may be NULL. */
void verdict_to_json(JsonWriter *writer, const Run *run, const Drift *drift);

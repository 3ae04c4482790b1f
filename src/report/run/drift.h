/* The modules of a trainer's folder, each with its norm and its change over the checkpoints. */
#pragma once

#include "analysis/drift/drift.h"
#include "io/json.h"
#include "lines/outline.h"

/* The subject's model may be another checkpoint than the drift's, of the same snapshots. The rows
 * hold a reference to the drift, and show more as more of it is ready. Only the root is open. */
Outline *drift_rows_new(const Subject *subject, Drift *drift);

/* Whose figures stand beside the sparklines. At first it is the model's own, or else the last. */
void drift_rows_show(Outline *outline, int snapshot);

/* What the figures are, or what keeps them from being there. */
void drift_rows_explain(Outline *outline, Line *line);

/* Adds "modules" to the object that is being written: each has a figure for every checkpoint. */
void drift_to_json(JsonWriter *writer, const Drift *drift);

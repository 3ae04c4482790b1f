/* A saved run, which docs/runs/saved-runs.md describes. Its model is that of the process, with the
 * values of one snapshot. What only a step has, such as MODULE@output, is unlisted, as it is when
 * live. */
#pragma once

#include "source/run/run.h"

#define SAVED_MARK "run.json"
#define SAVED_STEPS "steps.jsonl"
#define SAVED_MODEL "model.json"
#define SAVED_SNAPSHOT_PREFIX "step-"
#define SAVED_RANK_PREFIX "rank-"
#define SAVED_VERSION_KEY "tenscope_run"

enum { SAVED_VERSION = 1 };

/* As live_select: a finished model of just the tensors that the globs name, such as "*@output".
 * Their indices are in the order in which they were made. It keeps `model` alive, and never blocks.
 */
Model *saved_select(const Model *model, char *const *globs, int count, Error *error);

/* The step of the values of a saved run's model, or of a selection from it; NONE if it has none. */
int64_t saved_step(const Model *model);

/* What follows `start`, such as "fc@", in the names of the snapshot's tensors. Free the list. */
Messages saved_suffixes(const Model *model, const char *start);

/* Takes any model. */
bool saved_has_gradients(const Model *model);

/* source_read_run for a steps.jsonl. A last line that is not whole is left for the next call. */
bool saved_read_steps(const Model *model, Run *run, RunCursor *cursor, Error *error);

/* The same from `*offset` on, which it moves past the records that it has added. */
bool saved_read_records(Bytes *bytes, Run *run, int64_t *offset, Error *error);

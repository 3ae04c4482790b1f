/* Writes a live process into the folder of a saved run, which docs/runs/saved-runs.md describes. */
#pragma once

#include "base/progress.h"
#include "model/model.h"

typedef struct {
    Error place;           /* the folder of the model's rank */
    int64_t steps, events; /* that were added to its log */
    bool is_logging;       /* the process writes that log itself */
    bool has_history;      /* false for an agent that keeps none */
    int ranks, world;      /* that were saved, and that the job has */

    int64_t step; /* of the snapshot, or NONE without one */
    int tensors;
    int64_t bytes;
    bool is_unsettled; /* weights were read while no step was ending */
    int absent;        /* tensors that were named and cannot be saved */
    Error why_absent;  /* of the first */
} SaveResult;

/* Saves the history of each rank, the structure, and the tensors that the globs name, all of one
 * step. It blocks, and holds the job for as long as weights are read. Any thread may call it. */
bool save_run(const Model *model, const char *folder, char *const *globs, int count,
              SaveResult *result, Progress *progress, Error *error);

/* Appends "saved 14 tensors of step 9 (1.2 MiB), 9 steps, 2 events and the structure in run". */
void save_describe(Text *text, const SaveResult *result);

/* Connections of its own to every rank of a job that can be reached, for work on a worker that must
 * hold the job still. All of this blocks. */
#pragma once

#include "live/processes.h"
#include "model/model.h"

typedef struct {
    Links links; /* the model's own rank first */
    Progress *progress;
    bool was_paused; /* by somebody else, when it was opened */
} LiveJob;

/* Close it whatever this returns. */
bool live_job_open(LiveJob *job, const Model *model, Progress *progress, Error *error);

/* That ends its pause. */
void live_job_close(LiveJob *job);

/* Pauses all ranks after one step, and waits until they have stopped or end no more steps. */
bool live_job_hold(LiveJob *job, Error *error);

/* live_capture on a job that it holds, which takes a step whenever the capture waits for one. So
 * the job ends up held after the very step that was captured. A pause of somebody else's stays
 * where it is. */
Model *live_job_capture(LiveJob *job, const Model *model, char *const *globs, int count,
                        Error *error);

/* The scalars of a run whose checkpoints each keep the metrics that they were saved with. */
#pragma once

#include "source/run/run.h"

/* True when that is what the model's `run_log` is: the file of its last checkpoint. */
bool step_metrics_are_log(const Model *model);

bool step_metrics_read(const Model *model, Run *run, RunCursor *cursor, Error *error);

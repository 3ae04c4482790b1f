/* Questions about all checkpoints of a run that cost little more than opening them. The first
 * values of a matrix say where to look, and each answer is then proved by reading in full. So an
 * answer is exact, but one may be missed. A remote run is not searched. These give none when
 * cancelled. */
#pragma once

#include "analysis/drift/drift.h"

/* A jump from which the weights had not come back by the snapshot `last`. False if there was
 * nothing to compare. */
bool drift_search_jump(const Model *model, int last, DriftJump *jump, Progress *progress);

/* The latest snapshot up to `last` whose weights are the model's own; or NONE. */
int drift_search_original(const Model *model, int last, Progress *progress);

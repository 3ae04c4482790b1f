/* `history --modules` on a trainer's folder. */
#pragma once

#include "analysis/drift/drift.h"

/* Reads every checkpoint, under a meter. The caller releases the result. `model` is NULL for a
 * process, which has none. */
Drift *drift_read(const Model *model, Error *error);

void drift_print(Drift *drift);

/* Says on standard error why a checkpoint lacks figures, for each that does. */
void drift_tell_failures(const Drift *drift);

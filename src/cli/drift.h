/* `history --modules` on a trainer's folder. */
#pragma once

#include "analysis/drift/drift.h"

/* Reads every checkpoint, under a meter. The caller releases the result. */
Drift *drift_read(const Model *model, Error *error);

void drift_print(Drift *drift);

/* Fails with the reason why the first checkpoint that has no figures lacks them. */
bool drift_check_whole(const Drift *drift, Error *error);

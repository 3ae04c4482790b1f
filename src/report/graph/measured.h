/* A profile on a folded graph. */
#pragma once

#include "analysis/graph/folded.h"
#include "report/measured.h"

/* By node, for the caller to free. A module's node has the figures of its own pass only. Where a
 * module is in pieces, or comes again, the first has them all. */
ModuleProfile *folded_profiles(const Folded *folded);

/* The time of the node's pass; "" if it has none. */
Digits folded_time(ModuleProfile profile);

/* Two columns of COST_COLUMNS together, under PROFILE_TITLES. */
void folded_add_profile(Line *line, ModuleProfile profile);
#define PROFILE_TITLES "time      saved"

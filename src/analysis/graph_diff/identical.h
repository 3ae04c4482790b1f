/* The common case, which needs no pairing: two graphs that are the same, entry for entry. */
#pragma once

#include "model/graph.h"

/* True only where a pairing would find no edit and no constant without values. False says
 * nothing. */
bool graphs_are_identical(const Model *first, const Model *second);

/* What diff does about graphs. */
#pragma once

#include "cli/command.h"

/* diff --graph. */
Status diff_graphs(const Request *request, const Model *first, const Model *second, int depth,
                   Error *error);

/* For a diff of tensors: false unless both sources hold a graph. */
bool graphs_differ(const Model *first, const Model *second);

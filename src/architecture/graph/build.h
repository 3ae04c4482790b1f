/* The graph of a checkpoint, built from its config and its tensors. It is one pass without a cache,
 * over sequences without padding. */
#pragma once

#include "model/graph.h"

/* A late twin (graph_parts.h) with the graph of `part`. Any thread may call it.
 *
 * There is one only for a known family whose weights and settings are all understood. Otherwise
 * `why` has a clause that says what was not, such as "the family 'mamba' is not known". */
Model *architecture_graph(const Model *model, const ModelPart *part, Error *why);

/* The innermost part with a config that the module or tensor at `path` lies in, or else the whole.
 */
const ModelPart *architecture_part_around(const Model *model, const char *path);

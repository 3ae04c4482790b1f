/* Tells the ops that compute from those that only work out sizes, or hand over constants. */
#pragma once

#include "model/graph.h"

/* A flag for each op, for the caller to free. */
bool *plumbing_find(const Model *model);

/* The tensor that a value is, even through an exporter's copies and transposes; or NONE. */
int value_weight(const Graph *graph, int value);

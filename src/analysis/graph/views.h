/* The ops whose results lie in the memory of their first input. */
#pragma once

#include "model/graph.h"

bool op_makes_views(const Graph *graph, const Op *op);

/* A graph diff drawn in lanes, with a mark beside each edit and each row that holds one. */
#pragma once

#include "analysis/graph_diff/merged.h"
#include "lines/outline.h"

/* The subject's model is the merged one. It opens what holds edits, until about `rows` show, and
 * sets `first` to the node of the first edit, or NONE. */
Outline *graph_diff_lanes_new(const Subject *subject, const GraphDiff *diff,
                              const MergedGraph *merged, int rows, int *first);

/* Both sides of a graph diff as one graph, to draw: the first, with what the second has added. */
#pragma once

#include "analysis/graph_diff/graph_diff.h"
#include "analysis/shapes/shapes.h"

typedef struct {
    Model *model; /* a late twin of the first */

    /* Edits, or NONE. These live as long as the model. */
    const int *of_ops;
    const int *of_inputs, *of_outputs; /* by value */
} MergedGraph;

/* The values of the first get their types from its `shapes`, which may be NULL. Those, `diff` and
 * both of its models must outlive the model, which the caller releases. */
MergedGraph merged_graph_new(const GraphDiff *diff, const GraphPair *pair, const Shapes *shapes);

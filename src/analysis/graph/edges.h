/* The edges of a folded graph, level by level. */
#pragma once

#include "analysis/graph/folded.h"

typedef struct {
    int from, to; /* children of the level's node; NONE for whatever lies outside that */
    int value;    /* as it is made; folded->makers has the node that makes it */
    int used;     /* as the first op in `to` takes it, after views and casts */
} FoldedEdge;

typedef struct {
    const FoldedEdge *items;
    int count;
} FoldedLevel;

typedef struct FoldedEdges FoldedEdges;

/* One pass over the graph. The result must not outlive `folded`. */
FoldedEdges *folded_edges_new(const Folded *folded);
void folded_edges_free(FoldedEdges *edges);

/* The edges between the children of a node and across its border, in constant time. Each `from`,
 * `to` and `value` is there once, in the order of use. Weights, sizes and constants have none.
 * Only in a graph with a cycle can `from` come after `to`. */
FoldedLevel folded_level(const FoldedEdges *edges, int node);

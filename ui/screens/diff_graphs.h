/* The graphs of the Diff screen. */
#pragma once

#include "analysis/graph_diff/merged.h"
#include "ui/list/list.h"

typedef struct {
    Model *first, *second; /* each with a graph */
    GraphDiff *diff;
    MergedGraph merged; /* of the first pair of graphs that differs, if one does */
    Shapes *shapes;     /* of its first */
    Subject subject;
} DiffGraphs;

/* For a worker. It builds the graph of a checkpoint, or says why there is none. */
DiffGraphs *diff_graphs_new(const Model *first, const Model *second, Progress *progress,
                            Error *error);
void diff_graphs_free(DiffGraphs *graphs); /* takes NULL */

/* In lanes, or as the command lists them. They must outlive what the list shows. */
void diff_graphs_show(DiffGraphs *graphs, List *list, bool listed);

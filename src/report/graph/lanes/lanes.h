/* The folded graph as a list, with its edges drawn beside it. */
#pragma once

#include "analysis/graph/folded.h"
#include "lines/outline.h"

/* It has no rows until it is opened to a depth, or to fit. The model must have a graph. */
Outline *lanes_new(const Subject *subject, const FoldOptions *options);

/* Call it when the subject's costs change. */
void lanes_forget_costs(Outline *lanes);

/* Neither opens repeats or patterns, unless `unfolded`, nor the weights under an op. */
void lanes_open_to_depth(Outline *lanes, int levels);
void lanes_open_to_fit(Outline *lanes, int rows);

/* For another view of the same rows. A weight counts as its op. */
const Folded *lanes_folded_graph(const Outline *lanes);
int lanes_folded_node(const Outline *lanes, int node);
int lanes_node_for(const Outline *lanes, int folded_node);

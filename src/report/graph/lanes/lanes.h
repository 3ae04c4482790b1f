/* The folded graph as a list, with its edges drawn beside it. */
#pragma once

#include "analysis/graph/folded.h"
#include "lines/outline.h"

typedef FoldOptions LanesOptions;

/* It has no rows until it is opened to a depth, or to fit. The model must have a graph. */
Outline *lanes_new(const Subject *subject, const LanesOptions *options);

/* Call it when the subject's costs change. */
void lanes_forget_costs(Outline *lanes);

/* Neither opens repeats or patterns, unless `unfolded`, nor the weights under an op. */
void lanes_open_to_depth(Outline *lanes, int levels);
void lanes_open_to_fit(Outline *lanes, int rows);

/* The graph as a list in execution order, with its edges drawn beside it. */
#pragma once

#include "report/outline.h"

typedef struct {
    bool plumbing; /* show the ops that only work out sizes */
    bool unfolded; /* list repeated modules one by one */
    bool no_backward;
} LanesOptions;

/* All is open but repeats, and the weights under each op. The model must have a graph. */
Outline *lanes_new(const Subject *subject, const LanesOptions *options);

/* The same, but with modules open only `levels` deep. */
void lanes_open_to_depth(Outline *lanes, int levels);
void lanes_open_to_fit(Outline *lanes, int rows);

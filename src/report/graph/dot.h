/* The graph for Graphviz. */
#pragma once

#include "report/graph/lanes/lanes.h"

#include <stdio.h>

/* Of the options, `plumbing` and `no_backward` apply. The model must have a graph. */
void dot_write(FILE *file, const Subject *subject, const LanesOptions *options);

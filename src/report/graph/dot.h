/* The graph for Graphviz. */
#pragma once

#include "analysis/graph/folded.h"
#include "lines/subject.h"

#include <stdio.h>

/* Every op that is not hidden, with a cluster for each module, pattern and subgraph. The model must
 * have a graph. */
void dot_write(FILE *file, const Subject *subject, const FoldOptions *options);

/* Joins chains of elementwise ops whose inner values have no other use. */
#pragma once

#include "model/graph.h"

/* Each is by op. An op that stands alone is a group of one. */
typedef struct {
    int *last;  /* of its group, which makes the group's result */
    int *first; /* of the group that this op ends */
    int *next;  /* in its group, in execution order; NONE after the last */
} Fusion;

/* With `fuse` false, every op stands alone. */
Fusion fusion_find(const Graph *graph, bool fuse);
void fusion_free(Fusion *fusion);

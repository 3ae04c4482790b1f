/* What the listing of edits shares with the comparing of two paired vertices. */
#pragma once

#include "analysis/graph_diff/pairing.h"

typedef struct {
    const Pairing *pairing;
    GraphDiff *diff;
    VEC(Alteration) found; /* of the pair in hand */

    /* By vertex: a few bits for each pair that it is, or is fed by through single vertices. */
    uint64_t *origins[BOTH];
    /* By vertex of the second: an edit before it may have changed the shapes that it reads. */
    bool *follows_edit;
    int *weights[BOTH]; /* by tensor: that of the other side, or NONE */
    int *told;          /* by value of the first: 1 + that of the second that it was told against */
    OpSettings settings[BOTH];
    Text text;
} Comparer;

/* Fills in `found`. */
void compare_vertices(Comparer *comparer, int first, int second);

/* In what both record. A named size is no other than a number unless `strict`. */
bool types_differ(const ValueType *first, const ValueType *second, bool strict);

/* The tensor that stores it, or NONE. */
int stored_tensor(const Flow *flow, int value);

/* Tells the ops that compute from those that work out sizes, or hand a value on. */
#pragma once

#include "model/graph.h"

typedef enum {
    PLUMBING_NOT,
    PLUMBING_SIZES, /* constants, sizes, and what is computed from those alone */
    PLUMBING_VIEW,  /* the elements of its first input, in another shape or order */
    PLUMBING_COPY,  /* its first input as it is, or in another type */
} PlumbingKind;

typedef struct {
    uint8_t *kinds;  /* by op */
    int *sources;    /* by value: what it is a view or a copy of, however indirectly; else itself */
    bool *from_data; /* by value: it depends on the elements of an input of the graph */
} Plumbing;

Plumbing plumbing_find(const Model *model);

/* Makes the ops that are marked in `kept` no plumbing. */
void plumbing_keep(const Model *model, Plumbing *plumbing, const bool *kept);

void plumbing_free(Plumbing *plumbing);

/* By its type alone: PLUMBING_VIEW, PLUMBING_COPY or PLUMBING_NOT. */
PlumbingKind op_hands_on(const Op *op);

/* The tensor that a value is, even through views and copies; or NONE. */
int value_weight(const Graph *graph, int value);
/* The op of the same block that makes what `op` needs, or NONE. An edge that closes a cycle does
 * not count. */
int op_supplier(const Graph *graph, const Op *op, int need);

/* What the steps that make a folded graph share. */
#pragma once

#include "analysis/graph/folded.h"
#include "analysis/graph/patterns.h"

/* Some consecutive ops. */
typedef struct {
    int *ops;
    int count;
} Stretch;

typedef struct {
    const Model *model;
    const Graph *graph;
    Folded *folded;
    Plumbing plumbing;
    int *homes;       /* by op */
    int *checkpoints; /* by recomputed op: the module that is run again with it */
    Patterns patterns;
    int depth;                 /* of the modules that the nesting is in, through all subgraphs */
    struct Ordering *ordering; /* order.c's, made when first needed */
} Folding;

/* Among the contents of `parent`, forward, backward and recomputed ops stand apart. A module that
 * holds a checkpoint has the last two together. */
bool folding_same_pass(const Folding *folding, int parent, int op, int other);

/* The leading ops of one unit and one pass, or else the first op. */
Stretch folding_leading(const Folding *folding, Stretch stretch, int parent);

static inline Stretch stretch_after(Stretch whole, Stretch part) {
    return (Stretch){part.ops + part.count, (int)(whole.ops + whole.count - part.ops) - part.count};
}

/* Reorders the shown ops of a block, all in `base`, so that units are whole where they can be. */
void folding_order(Folding *folding, Stretch stretch, int base);
void folding_free_order(Folding *folding);

/* Orders each block, and makes all nodes. */
void folding_nest(Folding *folding);

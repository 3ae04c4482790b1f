/* The graph as people think of it, which every drawing of it shows: ops nested in their modules, in
 * a valid order that keeps modules whole, with repeats, runs and known patterns as nodes of their
 * own, and without plumbing. edges.h has the edges of each level.
 *
 * It needs no inferred shapes, and may read a few scalars of a model that is not live. It does not
 * change once made, and must not outlive the model. */
#pragma once

#include "analysis/shapes/cost.h"

typedef struct {
    bool plumbing; /* show it */
    bool unfolded; /* list repeated modules one by one */
    bool no_backward;
    const bool *kept; /* by op: it is shown, even if it is plumbing; or NULL */
} FoldOptions;

typedef enum {
    FOLDED_ROOT,     /* node 0: the main graph */
    FOLDED_INPUT,    /* `ref` is the value */
    FOLDED_OUTPUT,   /* likewise */
    FOLDED_OP,       /* `ref` is the op; its children are its subgraphs */
    FOLDED_SUBGRAPH, /* `ref` is the block, and `count` says which of its op's it is */
    FOLDED_MODULE,   /* or a piece of one, where a dependency splits it */
    FOLDED_REPEATS,  /* `count` like modules, from `module` to `ref`; the one before may do more */
    FOLDED_RUN,      /* consecutive ops that are in no child of `module` */
    FOLDED_PATTERN,  /* `ref` is for pattern_name */
    FOLDED_INPUTS,   /* `count` of them, such as a KV cache's */
    FOLDED_OUTPUTS,
    FOLDED_MICRO_BATCHES, /* `count` of them from number `ref`, like the first of the step */
} FoldedKind;

typedef struct {
    int parent, end; /* its descendants are the nodes between it and `end` */
    int ref, count;
    int module;   /* that it is, or lies in */
    int ancestor; /* the module that its path is told from, which is that of a node above */
    int op_count; /* of the ops shown in it, those of subgraphs aside */
    FoldedKind kind : 8;
    bool backward;
    uint16_t micro_batch; /* of its first op */
    bool recomputed;      /* all of its ops are */
} FoldedNode;

typedef struct {
    const Model *model;
    FoldOptions options;
    VEC(FoldedNode) nodes; /* each before its descendants, and after those that it needs */
    bool *hidden;          /* by op: it is plumbing, or in a pass that is left out */
    int plumbing_count;    /* of the hidden ops */
    int *op_nodes;         /* by op: its node; for plumbing, the one that it counts in; else NONE */
    int *sources;          /* by value: what hidden views and copies make it from; else itself */
    int *makers;           /* by value: the op's or input's node that makes it, or NONE */
} Folded;

/* The model must have a graph. */
Folded *folded_new(const Model *model, const FoldOptions *options);
void folded_free(Folded *folded);

static inline const FoldedNode *folded_node(const Folded *folded, int node) {
    return &folded->nodes.items[node];
}

/* The children of a node are: for (at = node + 1; at < its end; at = the end of `at`). */
static inline bool folded_contains(const Folded *folded, int outer, int node) {
    return node >= outer && node < folded_node(folded, outer)->end;
}

/* The values that an op's or an output's node uses itself, as the file has them. Some may be NONE.
 */
Indices folded_uses(const Folded *folded, int node);

/* The node that an edge for a used value comes from. NONE for weights, sizes and constants. */
static inline int folded_maker(const Folded *folded, int used) {
    return used == NONE ? NONE : folded->makers[folded->sources[used]];
}

/* A value that is made in the node, after the hidden views that count in the node too. */
int folded_leaving(const Folded *folded, int node, int value);

/* The cost of each node, with its plumbing, for the caller to free. */
Cost *folded_costs(const Folded *folded, const Costs *costs);

/* Appends the path from `ancestor` of the module, or modules ("layers.1-31"), of a node. */
void folded_add_path(Text *text, const Folded *folded, int ancestor, int node);

/* Appends what a node is, if its path does not say: "RMSNorm", "Exp, Mul, Ceil …", "past.*". */
void folded_add_title(Text *text, const Folded *folded, int node);

/* What differs between the graphs of two models. Ops are paired by structure, and names only choose
 * between pairings that are equally good. Weights count by their type and shape; small constants
 * that act as settings count by value. Any thread may read the result. */
#pragma once

#include "base/progress.h"
#include "model/graph.h"

typedef enum { EDIT_REMOVED, EDIT_ADDED, EDIT_CHANGED, EDIT_KINDS } EditKind;
typedef enum { ASPECT_TYPE, ASPECT_ATTRIBUTE, ASPECT_INPUT, ASPECT_SHAPE } Aspect;

/* In JSON. */
extern const char *const edit_kind_names[];
extern const char *const aspect_names[];

/* One thing about an op that is not as it was: "axis", from "-1" to "1". */
typedef struct {
    Aspect aspect;
    const char *what, *from, *to;
} Alteration;

/* An op, or an input or output of a graph, or something of the graph as a whole. */
typedef struct {
    const Model *view; /* whose `graph` has it; NULL on the side that lacks it */
    int op, value;     /* the op, or else the input or output; or NONE */
    int module;
    const char *name, *type;
} EditPlace;

typedef struct {
    EditKind kind;
    EditPlace first, second;
    const Alteration *alterations;
    int alteration_count;
    int inner_ops; /* in the subgraphs of an op that was added or removed, and not listed */
} Edit;

/* Two graphs that were compared. */
typedef struct {
    const Model *first, *second; /* each has its graph as its own */
    const int *partners;         /* for each value of the first, that of the second, or NONE */
    int first_edit, end_edit;
} GraphPair;

typedef struct {
    VEC(Edit) edits; /* in execution order */
    VEC(GraphPair) pairs;
    int counts[EDIT_KINDS];
    int same_ops;
    int unread; /* small constants that have no values on one side, and count by shape alone */
    Arena arena;
} GraphDiff;

/* Both models must have a graph, and outlive the result. Where both have several, those of like
 * parts are compared. Fails only when cancelled. */
GraphDiff *graph_diff_new(const Model *first, const Model *second, Progress *progress,
                          Error *error);
void graph_diff_free(GraphDiff *diff); /* takes NULL */

/* Where it is now, or else where it was. */
static inline const EditPlace *edit_place(const Edit *edit) {
    return edit->second.view ? &edit->second : &edit->first;
}

/* A diff as an outline: what is in one model only or has another shape, then the changes rolled up
 * by module, then how names were paired. When most names do not pair, the reason and those notes
 * come first. Targets are in the first model; a tensor's element is where it differs most. */
#pragma once

#include "analysis/diff/diff.h"
#include "lines/outline.h"

typedef enum {
    DIFF_BY_ERROR,
    DIFF_BY_COSINE,
    DIFF_BY_GAP,
    DIFF_BY_CHANGED,
    DIFF_BY_PATH, /* the tree's order */
    DIFF_ORDERS,
} DiffOrder;

extern const char *const diff_order_names[]; /* ends with NULL */

/* All zeros shows what differs, with the most different of each module's children first. */
typedef struct {
    DiffOrder order;
    bool reversed;
    bool all;        /* also what is the same, or within the tolerance */
    bool flat;       /* tensors alone, in one order */
    bool is_printed; /* a row may run on, as no pane has its notes */
} DiffLayout;

/* A pass is always flat and whole, DIFF_BY_PATH is the order of its making, and its targets are the
 * modules of its first source.
 *
 * The subject's model is the first. `diff` must outlive the outline, and not be in diff_compare
 * while that is used. Everything starts open. */
Outline *diff_outline_new(const Subject *subject, const Diff *diff, DiffLayout layout);

/* Opens the short lists, and as many levels of modules as fit; a nearly empty view may run over. */
void diff_open_to_fit(Outline *outline, int rows);

/* The entry behind a node, for diff_difference; NULL for a module, a heading or a note. */
const DiffEntry *diff_outline_entry(const Outline *outline, int node);

void diff_to_json(JsonWriter *writer, const Diff *diff, DiffLayout layout);

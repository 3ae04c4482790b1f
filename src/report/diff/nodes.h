/* What the files of the diff report share. */
#pragma once

#include "report/diff/diff.h"

/* `ref` is a status for a group, an entry for what is listed in one and for a tensor, or else an
 * index of what the kind names. `aux` is the module of the row above. */
enum { NODE_GROUP, NODE_LISTED, NODE_MODULE, NODE_TENSOR, NODE_RENAME, NODE_NOTE, NODE_REASON };

/* The names of the types on both sides; of a module, "mixed" where its rows disagree. */
typedef struct {
    const char *first, *second;
} TypePair;

typedef struct {
    Outline outline;
    const Diff *diff;
    DiffLayout layout;
    Messages reasons;
    Messages notes;
    int warnings; /* the first of those */
    Arena arena;
    int path_width;
    TypePair *types;      /* by node */
    int types_width;      /* 0 unless a screen has a column of them */
    double largest_error; /* of those that are finite */
    bool has_figures;
} DiffReport;

static inline bool is_entry(const Node *node) {
    return node->kind == NODE_LISTED || node->kind == NODE_TENSOR;
}

/* The most different come first, and of cosines those are the smallest. */
static inline bool diff_ascends(DiffLayout layout) {
    return (layout.order == DIFF_BY_COSINE) != layout.reversed;
}

const DiffChange *diff_node_change(const Diff *diff, const Node *node);
double diff_figure(const DiffChange *change, DiffOrder order);

/* Negative when `a` comes first. */
int diff_compare_changes(const DiffChange *a, const DiffChange *b, DiffLayout layout);

/* Why most names do not pair, in a few short lines; none if they do. */
void diff_explain_unpaired(const Diff *diff, Arena *arena, Messages *reasons);

/* All that there are. Returns how many of the first are warnings. */
int diff_list_notes(const Diff *diff, Arena *arena, Messages *notes);

void diff_measure(DiffReport *report);
void diff_line(Outline *outline, int node, Line *line);
void diff_name(Outline *outline, int node, Text *text);
void diff_head(Outline *outline, Line *line);
void diff_foot(Outline *outline, Line *line);

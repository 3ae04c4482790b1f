/* The shape of nearly every report: a tree of small nodes, of which the open part is a list of
 * rows. Text is made one row at a time, so a screen pays for what is visible and a command
 * streams. A flat list is an outline whose nodes have no children. */
#pragma once

#include "lines/line.h"
#include "lines/subject.h"

typedef struct {
    int parent, end; /* its descendants are the nodes between it and `end` */
    int ref, aux;    /* the report's own */
    int depth : 24;
    unsigned kind : 7; /* the report's own */
    bool open : 1;
} Node;

typedef struct Outline Outline;

/* Only `line` is required. */
typedef struct {
    void (*line)(Outline *outline, int node, Line *line);
    /* The text to search and copy. By default, that of its line. */
    void (*name)(Outline *outline, int node, Text *text);
    /* Appends more words that a search should find it by. */
    void (*keywords)(Outline *outline, int node, Text *text);
    Target (*target)(Outline *outline, int node);
    bool (*is_cut)(Outline *outline, int node); /* it has more children than were added */
    void (*head)(Outline *outline, Line *line); /* column titles */
    void (*foot)(Outline *outline, Line *line); /* totals */
    void (*rows_changed)(Outline *outline);
    void (*done)(Outline *outline); /* frees what the report has added */
} OutlineOps;

/* Reports embed this as their first member. */
struct Outline {
    const OutlineOps *ops;
    const Subject *subject;
    VEC(Node) nodes; /* each before its descendants */
    IntVec rows;     /* the nodes in view */
    int width;       /* of the screen that shows it; 0 when it is printed */
    int building;    /* the node that new ones go under */
};

/* Building. `size` is that of the report. */

void *outline_new(size_t size, const OutlineOps *ops, const Subject *subject);
int outline_add(Outline *outline, int kind, int ref, int aux);

/* The nodes added until the matching outline_end are this one's children. */
int outline_begin(Outline *outline, int kind, int ref, int aux, bool open);
void outline_end(Outline *outline);

/* Makes the rows. Call it after building, and after changing `open` by hand. */
void outline_refresh(Outline *outline);
void outline_free(Outline *outline);

/* Using. */

static inline bool outline_has_children(const Outline *outline, int node) {
    return outline->nodes.items[node].end > node + 1;
}

int nodes_count_children(const Node *nodes, int node);
void outline_set_open(Outline *outline, int node, bool open, bool all_inside);
void outline_open_to_depth(Outline *outline, int depth); /* that many levels show */

/* Opens level after level, for as long as all rows fit in `rows`. */
void outline_open_to_fit(Outline *outline, int rows);

/* Opens what hides the node, and returns its row. */
int outline_reveal(Outline *outline, int node);

/* The row of the node, or of the ancestor that hides it. */
int outline_row_of(const Outline *outline, int node);

void outline_name(Outline *outline, int node, Text *text);
Target outline_target(Outline *outline, int node);

/* The first node that stands for `target`, or NONE. */
int outline_find_target(Outline *outline, Target target);

/* Drawing. */

/* The node's indentation and, on a screen, its ▸ or ▾. */
void outline_add_indent(const Outline *outline, int node, Line *line);

/* The same with ├─ and └─, `indent` columns a level. Every 20 levels it starts again at the left,
 * after the number of levels left out. */
void outline_add_branches(const Outline *outline, int node, int indent, Line *line);

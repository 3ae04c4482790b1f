/* The graph as boxes and arrows. It is another view of a list of lanes, whose cursor it shares: it
 * shows the level that the cursor's row is in. So search, jumps and the side pane are the list's.
 */
#pragma once

#include "report/graph/boxes/diagram.h"
#include "ui/list/edges.h"

/* All zeros is a new one. */
typedef struct {
    FoldedEdges *edges;
    Diagram *diagram;
    int level, room; /* that it was laid out for */
    int previous;    /* the box that the cursor came from, or NONE */
    int shown;       /* the box that the view was last brought to, or NONE */
    int x, y;        /* of the diagram, at the top left of `area` */
    Rect area;       /* where it was last drawn */
} BoxesView;

/* Call it when the list's outline goes, or the shapes change. The view keeps its place. */
void boxes_forget(BoxesView *view);

/* In these the list must have a row. */
void boxes_draw(BoxesView *view, OpList *ops, Rect area);
bool boxes_act(BoxesView *view, OpList *ops, Action action);
void boxes_click(BoxesView *view, OpList *ops, int x, int y);

/* Appends the argument that names the level to a command. */
void boxes_add_level(const OpList *ops, Text *text);

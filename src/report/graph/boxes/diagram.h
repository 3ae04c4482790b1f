/* One level of the folded graph as boxes and arrows. It is laid out once, in time linear in the
 * level, and drawn a row at a time. */
#pragma once

#include "analysis/graph/edges.h"
#include "lines/line.h"
#include "lines/subject.h"

typedef struct Diagram Diagram;

/* The children of the node `level`. Text gives way so that it may fit in `room` columns. The
 * diagram must not be used after `folded` is freed, or after the subject's shapes change. */
Diagram *diagram_new(const Subject *subject, const Folded *folded, const FoldedEdges *edges,
                     int level, int room);
void diagram_free(Diagram *diagram);

typedef struct {
    int x, y, width, height;
} Extent;

Extent diagram_extent(const Diagram *diagram);

/* Appends row `y` to an empty line. The box `marked`, unless NONE, has a frame that stands out. */
void diagram_add_row(Diagram *diagram, int y, int marked, Line *line);

/* Boxes. Those that stand for what lies outside the level are never an answer. */

int diagram_box_of(const Diagram *diagram, int node);     /* that holds it */
int diagram_box_at(const Diagram *diagram, int x, int y); /* or NONE */
int diagram_box_near(const Diagram *diagram, int x, int y);
int diagram_node_of(const Diagram *diagram, int box);
Extent diagram_box_extent(const Diagram *diagram, int box);

/* Appends the first row of a box's text to an empty line, and returns where it lies. */
Extent diagram_add_title(Diagram *diagram, int box, Line *line);

/* The nearest box along an edge, down for 1 or up for -1. Of equals, `preferred` wins. From a dead
 * end it is the nearest of the next layer; NONE past the last. */
int diagram_along(const Diagram *diagram, int box, int direction, int preferred);

/* The box of the next branch, right for 1 or left for -1; or NONE. */
int diagram_beside(const Diagram *diagram, int box, int direction);

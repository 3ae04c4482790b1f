/* What the files of the lanes report share. */
#pragma once

#include "report/graph/lanes/lanes.h"
#include "report/graph/measured.h"
#include "report/graph/ops.h"

/* `ref` is a node of the folded graph, or the tensor that the op above uses. */
enum { NODE_FOLDED, NODE_WEIGHT };

enum { MOST_LANES = 8, LANE_COLUMNS = MOST_LANES + 1 }; /* one more for a node that has no lane */

/* What a lane does on a row. */
enum { LANE_EMPTY, LANE_PASSES, LANE_TAPPED, LANE_ENDS, LANE_STARTS, LANE_NODE };

typedef struct {
    uint8_t cells[LANE_COLUMNS];
    int result;             /* the last value that it makes for other rows, or NONE */
    int label, more_labels; /* a value that it uses, and that has no lane; and how many others */
} Row;

typedef struct {
    Outline outline;
    Folded *folded;
    Cost *costs;             /* by folded node; summed when they are first drawn */
    ModuleProfile *profiles; /* likewise */
    Row *rows;               /* as outline.rows */
    int lane_count, name_width;
} Lanes;

/* NULL for a weight. */
static inline const FoldedNode *lanes_folded(const Lanes *lanes, int node) {
    const Node *own = &lanes->outline.nodes.items[node];
    return own->kind == NODE_FOLDED ? folded_node(lanes->folded, own->ref) : NULL;
}

void lanes_lay_out(Lanes *lanes);
void lanes_measure(Lanes *lanes);
/* A row up to the end of its label. Returns the column where labels end. */
int lanes_line_start(Outline *outline, int node, Line *line);
void lanes_line(Outline *outline, int node, Line *line);
void lanes_head(Outline *outline, Line *line);
void lanes_foot(Outline *outline, Line *line);

/* What the files of the lanes report share. */
#pragma once

#include "analysis/shapes/cost.h"
#include "report/graph/lanes/lanes.h"
#include "report/graph/ops.h"

/* `ref` is a value for inputs and outputs, a tensor for weights, a block for subgraphs, and an
 * index in `groups` for groups. For an op it is the op, and `aux` the module of the row above. */
enum { NODE_INPUT, NODE_OUTPUT, NODE_OP, NODE_WEIGHT, NODE_GROUP, NODE_SUBGRAPH };

/* Consecutive ops of one module, or of `run` like modules. */
typedef struct {
    int module, last_module, run;
    int ancestor; /* that its label is relative to */
    int op_count;
    bool backward;
    Cost cost; /* summed when it is first drawn */
    bool cost_known;
} Group;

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
    LanesOptions options;
    bool *hidden; /* by op */
    int hidden_count;
    VEC(Group) groups;
    Row *rows; /* as outline.rows */
    int lane_count, name_width;
} Lanes;

void lanes_lay_out(Lanes *lanes);
void lanes_measure(Lanes *lanes);
void lanes_line(Outline *outline, int node, Line *line);
void lanes_head(Outline *outline, Line *line);
void lanes_foot(Outline *outline, Line *line);
void lanes_add_group_path(Text *text, const Model *model, int ancestor, const Group *group);

/* Gives each value that passes between the rows in view a lane, as git log --graph does.
 * A closed row stands for all inside it, so this runs again whenever the rows change. */
#include "report/graph/lanes/nodes.h"

enum { MANY_USES = 6 }; /* a value with this many rows to feed is a label on them instead */

typedef struct {
    int made;        /* the row, or NONE if it is not in view */
    int last, uses;  /* the last row that uses it, and how many do */
    int lane, noted; /* `noted` is the last row that has dealt with it */
} Flow;

typedef struct {
    Lanes *lanes;
    const Graph *graph;
    Flow *flows;               /* by value */
    int holders[LANE_COLUMNS]; /* the value in each lane, or NONE */
    int row, node_lane;
} Layout;

typedef void Visitor(Layout *layout, int value);

static void visit_list(Layout *layout, Indices values, Visitor *visit) {
    for (int i = 0; visit && i < values.count; i++)
        if (values.items[i] != NONE)
            visit(layout, values.items[i]);
}

/* Visits what the current row uses and makes, with all that is hidden inside it. */
static void visit_row(Layout *layout, Visitor *used, Visitor *made) {
    const Outline *outline = &layout->lanes->outline;
    int first = outline->rows.items[layout->row];
    int end = outline->nodes.items[first].open ? first + 1 : outline->nodes.items[first].end;
    for (const Node *node = outline->nodes.items + first; node < outline->nodes.items + end;
         node++) {
        int ref = node->ref;
        if (node->kind == NODE_OP) {
            visit_list(layout, layout->graph->ops.items[ref].inputs, used);
            visit_list(layout, layout->graph->ops.items[ref].outputs, made);
        } else if (node->kind == NODE_INPUT || node->kind == NODE_OUTPUT) {
            visit_list(layout, (Indices){&ref, 1}, node->kind == NODE_INPUT ? made : used);
        }
    }
}

static void note_made(Layout *layout, int value) {
    layout->flows[value].made = layout->row;
}

static void note_used(Layout *layout, int value) {
    Flow *flow = &layout->flows[value];
    if (flow->made != NONE && flow->made < layout->row && flow->last != layout->row) {
        flow->last = layout->row;
        flow->uses++;
    }
}

static void draw_used(Layout *layout, int value) {
    Flow *flow = &layout->flows[value];
    Row *row = &layout->lanes->rows[layout->row];
    if (flow->made == NONE || flow->made >= layout->row || flow->noted == layout->row)
        return;
    flow->noted = layout->row;
    if (flow->lane != NONE)
        row->cells[flow->lane] = flow->last == layout->row ? LANE_ENDS : LANE_TAPPED;
    else if (row->label == NONE)
        row->label = value;
    else
        row->more_labels++;
}

/* One that is empty here and was not left on the row above, where it would look joined to that. */
static int free_lane(const Layout *layout, int limit) {
    const Row *row = &layout->lanes->rows[layout->row];
    for (int lane = 0; lane < limit; lane++)
        if (row->cells[lane] == LANE_EMPTY && (!layout->row || row[-1].cells[lane] != LANE_NODE))
            return lane;
    return NONE;
}

static void draw_made(Layout *layout, int value) {
    Flow *flow = &layout->flows[value];
    Row *row = &layout->lanes->rows[layout->row];
    if (flow->made != layout->row || flow->lane != NONE)
        return;
    bool is_op =
        layout->lanes->outline.nodes.items[layout->lanes->outline.rows.items[layout->row]].kind ==
        NODE_OP;
    if (row->result == NONE || (flow->uses && !is_op) ||
        (!is_op && !layout->flows[row->result].uses))
        row->result = value;
    if (!flow->uses || flow->uses >= MANY_USES)
        return;
    bool own_is_free = layout->holders[layout->node_lane] == NONE && layout->node_lane < MOST_LANES;
    flow->lane = own_is_free ? layout->node_lane : free_lane(layout, MOST_LANES);
    if (flow->lane == NONE)
        return;
    layout->holders[flow->lane] = value;
    row->cells[flow->lane] = own_is_free ? LANE_NODE : LANE_STARTS;
}

static bool has_node(const Outline *outline, int row) {
    const Node *node = &outline->nodes.items[outline->rows.items[row]];
    return node->kind == NODE_GROUP || node->kind == NODE_SUBGRAPH ? !node->open
                                                                   : node->kind != NODE_WEIGHT;
}

static void draw_row(Layout *layout) {
    Lanes *lanes = layout->lanes;
    Row *row = &lanes->rows[layout->row];
    *row = (Row){.result = NONE, .label = NONE};
    for (int lane = 0; lane < LANE_COLUMNS; lane++)
        row->cells[lane] = layout->holders[lane] == NONE ? LANE_EMPTY : LANE_PASSES;
    if (!has_node(&lanes->outline, layout->row))
        return;
    visit_row(layout, draw_used, NULL);
    /* The node takes over the leftmost lane that ends in it. */
    layout->node_lane = free_lane(layout, LANE_COLUMNS);
    layout->node_lane = layout->node_lane == NONE ? MOST_LANES : layout->node_lane;
    for (int lane = LANE_COLUMNS - 1; lane >= 0; lane--)
        if (row->cells[lane] == LANE_ENDS) {
            layout->holders[lane] = NONE;
            layout->node_lane = lane;
        }
    row->cells[layout->node_lane] = LANE_NODE;
    visit_row(layout, NULL, draw_made);
    for (int lane = lanes->lane_count; lane < LANE_COLUMNS; lane++)
        if (row->cells[lane] != LANE_EMPTY)
            lanes->lane_count = lane + 1;
}

void lanes_lay_out(Lanes *lanes) {
    const Graph *graph = graph_of(&lanes->outline);
    int rows = lanes->outline.rows.count;
    Layout layout = {.lanes = lanes, .graph = graph, .flows = mem_array(Flow, graph->values.count)};
    for (int i = 0; i < graph->values.count; i++)
        layout.flows[i] = (Flow){NONE, NONE, 0, NONE, NONE};
    for (int lane = 0; lane < LANE_COLUMNS; lane++)
        layout.holders[lane] = NONE;
    lanes->rows = mem_resize(lanes->rows, rows, sizeof *lanes->rows);
    lanes->lane_count = 1;
    for (layout.row = 0; layout.row < rows; layout.row++)
        visit_row(&layout, note_used, note_made);
    for (layout.row = 0; layout.row < rows; layout.row++)
        draw_row(&layout);
    free(layout.flows);
}

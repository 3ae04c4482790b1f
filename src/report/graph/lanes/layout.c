/* Gives each value that passes between the rows in view a lane, as git log --graph does.
 * A closed row stands for all inside it, so this runs again whenever the rows change. */
#include "report/graph/lanes/nodes.h"

enum { MANY_USES = 6 }; /* a value with this many rows to feed is a label on them instead */

typedef struct {
    int made;        /* the row, or NONE if it is not in view */
    int last, uses;  /* the last row that its lane would lead to, and how many it would */
    uint32_t users;  /* a hash of those rows */
    int reach;       /* the last row that there is room for its lane to lead to */
    int lane, noted; /* `noted` is the last row that has dealt with it */
    bool is_used;
} Flow;

typedef struct {
    Lanes *lanes;
    const Graph *graph;
    Flow *flows;               /* by value */
    int holders[LANE_COLUMNS]; /* the value in each lane, or NONE */
    int row, node_lane;
    uint8_t *loads; /* by row: how many lanes go on under it */
    int last_full;  /* the last row under which there is room for no more, or NONE */
    int arrivals[MOST_LANES], arrival_count; /* the values whose lanes lead to the current row */
} Layout;

typedef void Visitor(Layout *layout, int value);

static void visit_list(Layout *layout, Indices values, Visitor *visit) {
    for (int i = 0; visit && i < values.count; i++)
        if (values.items[i] != NONE)
            visit(layout, layout->lanes->folded->sources[values.items[i]]);
}

/* Visits what the current row uses and makes, with all that is hidden inside it. */
static void visit_row(Layout *layout, Visitor *used, Visitor *made) {
    const Outline *outline = &layout->lanes->outline;
    const Folded *folded = layout->lanes->folded;
    const Node *row = &outline->nodes.items[outline->rows.items[layout->row]];
    if (row->kind == NODE_WEIGHT)
        return;
    int end = row->open ? row->ref + 1 : folded_node(folded, row->ref)->end;
    for (int at = row->ref; at < end; at++) {
        FoldedNode *node = &folded->nodes.items[at];
        visit_list(layout, folded_uses(folded, at), used);
        if (node->kind == FOLDED_OP)
            visit_list(layout, layout->graph->ops.items[node->ref].outputs, made);
        else if (node->kind == FOLDED_INPUT)
            visit_list(layout, (Indices){&node->ref, 1}, made);
    }
}

static const FoldedNode *node_on(const Layout *layout, int row) {
    return lanes_folded(layout->lanes, layout->lanes->outline.rows.items[row]);
}

static bool is_among_ports(const Layout *layout, const FoldedNode *node) {
    if (node->kind == FOLDED_INPUT || node->kind == FOLDED_OUTPUT)
        node = folded_node(layout->lanes->folded, node->parent);
    return node->kind == FOLDED_INPUTS || node->kind == FOLDED_OUTPUTS;
}

/* A KV cache, the gradients, or what is saved for the backward pass would take every lane. */
static bool is_far(const Layout *layout, const Flow *flow) {
    const FoldedNode *maker = node_on(layout, flow->made);
    const FoldedNode *user = node_on(layout, layout->row);
    if (flow->made == layout->row - 1)
        return false;
    bool is_saved =
        user->backward && (!maker->backward || (maker->recomputed && !user->recomputed));
    bool is_accumulated = maker->backward && maker->micro_batch != user->micro_batch;
    return is_among_ports(layout, maker) || is_among_ports(layout, user) || is_saved ||
           is_accumulated;
}

static void note_made(Layout *layout, int value) {
    layout->flows[value].made = layout->row;
    layout->flows[value].reach = layout->row;
}

static void note_used(Layout *layout, int value) {
    Flow *flow = &layout->flows[value];
    if (flow->made == NONE || flow->made >= layout->row || flow->last == layout->row)
        return;
    flow->is_used = true;
    if (is_far(layout, flow))
        return;
    flow->last = layout->row;
    flow->uses++;
    flow->users = (flow->users ^ (uint32_t)layout->row) * 2654435761U;
}

/* Such values share a lane. */
static bool go_together(const Flow *a, const Flow *b) {
    return a->made == b->made && a->last == b->last && a->uses == b->uses && a->users == b->users;
}

/* Lanes are granted as their uses come, so where they run short, as under a U-Net's skip
 * connections, it is the longest that go without. */
static void claim_lane(Layout *layout, int value) {
    Flow *flow = &layout->flows[value];
    if (flow->made == NONE || flow->reach >= layout->row || flow->uses >= MANY_USES ||
        is_far(layout, flow))
        return;
    for (int i = 0; i < layout->arrival_count; i++)
        if (go_together(flow, &layout->flows[layout->arrivals[i]])) {
            flow->reach = layout->row;
            return;
        }
    if (flow->reach <= layout->last_full)
        return;
    for (; flow->reach < layout->row; flow->reach++)
        if (++layout->loads[flow->reach] == MOST_LANES)
            layout->last_full = flow->reach;
    layout->arrivals[layout->arrival_count++] = value;
}

static void draw_used(Layout *layout, int value) {
    Flow *flow = &layout->flows[value];
    Row *row = &layout->lanes->rows[layout->row];
    if (flow->made == NONE || flow->made >= layout->row || flow->noted == layout->row)
        return;
    flow->noted = layout->row;
    if (flow->lane != NONE && layout->row <= flow->reach && !is_far(layout, flow))
        row->cells[flow->lane] = flow->reach == layout->row ? LANE_ENDS : LANE_TAPPED;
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

/* The lane of a value that goes from the same row to the same rows, or NONE. */
static int shared_lane(const Layout *layout, const Flow *flow) {
    for (int lane = 0; lane < MOST_LANES; lane++) {
        int holder = layout->holders[lane];
        if (holder != NONE && go_together(flow, &layout->flows[holder]))
            return lane;
    }
    return NONE;
}

/* Of what other rows use, the latest op's first result. */
static bool is_better_result(const Layout *layout, int value, int before) {
    const Value *values = layout->graph->values.items;
    bool is_op = node_on(layout, layout->row)->kind == FOLDED_OP;
    if (!is_op && !layout->flows[before].is_used)
        return true;
    return layout->flows[value].is_used && values[value].producer != values[before].producer;
}

static void draw_made(Layout *layout, int value) {
    Flow *flow = &layout->flows[value];
    Row *row = &layout->lanes->rows[layout->row];
    if (flow->made != layout->row || flow->lane != NONE)
        return;
    if (row->result == NONE || is_better_result(layout, value, row->result))
        row->result = value;
    if (flow->reach == layout->row)
        return;
    flow->lane = shared_lane(layout, flow);
    if (flow->lane != NONE)
        return;
    bool own_is_free = layout->holders[layout->node_lane] == NONE && layout->node_lane < MOST_LANES;
    flow->lane = own_is_free ? layout->node_lane : free_lane(layout, MOST_LANES);
    if (flow->lane == NONE)
        return;
    layout->holders[flow->lane] = value;
    row->cells[flow->lane] = own_is_free ? LANE_NODE : LANE_STARTS;
}

static bool has_node(const Layout *layout) {
    const Outline *outline = &layout->lanes->outline;
    const FoldedNode *node = node_on(layout, layout->row);
    return node && (node->kind == FOLDED_OP ||
                    !outline->nodes.items[outline->rows.items[layout->row]].open);
}

static void draw_row(Layout *layout) {
    Lanes *lanes = layout->lanes;
    Row *row = &lanes->rows[layout->row];
    *row = (Row){.result = NONE, .label = NONE};
    for (int lane = 0; lane < LANE_COLUMNS; lane++)
        row->cells[lane] = layout->holders[lane] == NONE ? LANE_EMPTY : LANE_PASSES;
    if (!has_node(layout))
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
        layout.flows[i] = (Flow){.made = NONE, .last = NONE, .lane = NONE, .noted = NONE};
    for (int lane = 0; lane < LANE_COLUMNS; lane++)
        layout.holders[lane] = NONE;
    lanes->rows = mem_resize(lanes->rows, rows, sizeof *lanes->rows);
    lanes->lane_count = 1;
    for (layout.row = 0; layout.row < rows; layout.row++)
        visit_row(&layout, note_used, note_made);
    layout.loads = mem_array(uint8_t, rows);
    layout.last_full = NONE;
    for (layout.row = 0; layout.row < rows; layout.row++) {
        layout.arrival_count = 0;
        visit_row(&layout, claim_lane, NULL);
    }
    for (layout.row = 0; layout.row < rows; layout.row++)
        draw_row(&layout);
    free(layout.loads);
    free(layout.flows);
}

/* How the rows of the lanes read. */
#include "base/number.h"
#include "report/describe.h"
#include "report/graph/lanes/nodes.h"

enum { MEASURED_ROWS = 1000, WIDEST_NAME = 64, TYPE_COLUMNS = 24 };

static const char *glyph_for(int cell, bool joined_left, bool joined_right) {
    /* By what the lane does, then by whether the row's line leaves it left, right or both ways. */
    static const char *const glyphs[][4] = {
        [LANE_EMPTY] = {" ", "─", "─", "─"},  [LANE_PASSES] = {"│", "│", "│", "│"},
        [LANE_TAPPED] = {"│", "┤", "├", "┼"}, [LANE_ENDS] = {"│", "╯", "╰", "┴"},
        [LANE_STARTS] = {"│", "╮", "╭", "┬"}, [LANE_NODE] = {"●", "●", "●", "●"},
    };
    return glyphs[cell][joined_left | joined_right << 1];
}

static Style lane_style(int lane) {
    return STYLE_LANE + lane % LANE_STYLES;
}

static void add_lanes(const Lanes *lanes, const Row *row, Line *line) {
    int left = LANE_COLUMNS;
    int right = NONE;
    int node = NONE;
    for (int lane = 0; lane < lanes->lane_count; lane++)
        if (row->cells[lane] > LANE_PASSES) {
            left = MIN(left, lane);
            right = lane;
            node = row->cells[lane] == LANE_NODE ? lane : node;
        }
    for (int lane = 0; lane < lanes->lane_count; lane++) {
        bool joined_left = lane > left && lane <= right;
        bool joined_right = lane >= left && lane < right;
        Style across = lane_style(lane < node ? left : right);
        line_add(line, row->cells[lane] ? lane_style(lane) : across,
                 glyph_for(row->cells[lane], joined_left, joined_right));
        line_add(line, across, joined_right ? "─" : " ");
    }
}

static void add_op_label(const Model *model, const Node *node, Line *line) {
    const Op *op = &model->graph->ops.items[node->ref];
    Text path = {0};
    model_add_path(&path, model, node->aux, op->module);
    line_add(line, STYLE_TYPE, op->type);
    if (path.length || (model_module_count(model) == 1 && *op->name))
        line_addf(line, STYLE_PLAIN, "  %s", path.length ? path.data : op->name);
    if (op->backward)
        line_add(line, STYLE_WARNING, " bwd");
    text_free(&path);
}

static void add_group_label(const Model *model, const Group *group, bool open, Line *line) {
    Text path = {0};
    lanes_add_group_path(&path, model, group->ancestor, group);
    line_add(line, STYLE_BOLD, text_string(&path));
    if (group->run > 1)
        line_addf(line, STYLE_ACCENT, " ×%d", group->run);
    if (group->backward)
        line_add(line, STYLE_WARNING, " bwd");
    if (!open)
        line_addf(line, STYLE_DIM, "  %s", number_counted(group->op_count, "op").text);
    text_free(&path);
}

static void add_label(const Lanes *lanes, int index, Line *line) {
    const Model *model = lanes->outline.subject->model;
    const Node *node = &lanes->outline.nodes.items[index];
    bool branch = outline_has_children(&lanes->outline, index);
    bool marked = branch && (lanes->outline.width || node->kind != NODE_OP || node->open);
    line_space(line, MIN(2 * node->depth, WIDEST_NAME / 2));
    line_add(line, STYLE_DIM, !marked ? "  " : node->open ? "▾ " : "▸ ");
    if (node->kind == NODE_OP) {
        add_op_label(model, node, line);
    } else if (node->kind == NODE_GROUP) {
        add_group_label(model, &lanes->groups.items[node->ref], node->open, line);
    } else if (node->kind == NODE_SUBGRAPH) {
        const char *name = "";
        const Block *block = &model->graph->blocks.items[node->ref];
        op_subgraph(&model->graph->ops.items[block->owner], node->aux, &name);
        line_add(line, STYLE_BOLD, name);
        line_addf(line, STYLE_DIM, "  %s", number_counted(block->ops.count, "op").text);
    } else if (node->kind == NODE_WEIGHT) {
        line_add_tail(line, STYLE_PLAIN, model_tensor(model, node->ref)->label, WIDEST_NAME / 2);
    } else {
        line_add(line, STYLE_ACCENT, node->kind == NODE_INPUT ? "input  " : "output  ");
        line_add_tail(line, STYLE_PLAIN, model->graph->values.items[node->ref].name,
                      WIDEST_NAME / 2);
    }
}

void lanes_measure(Lanes *lanes) {
    Line line = {0};
    lanes->name_width = 0;
    for (int row = 0; row < MIN(lanes->outline.rows.count, MEASURED_ROWS);
         row++, line_clear(&line)) {
        add_label(lanes, lanes->outline.rows.items[row], &line);
        lanes->name_width = CLAMP(line.width, lanes->name_width, WIDEST_NAME);
    }
    line_free(&line);
}

/* On a screen, names give way to types, and costs come only where there is room for both. */
static int name_columns(const Lanes *lanes) {
    int room = lanes->outline.width - 2 * lanes->lane_count;
    return lanes->outline.width ? MIN(lanes->name_width, MAX(room - TYPE_COLUMNS - 2, room / 2))
                                : lanes->name_width;
}

static bool shows_costs(const Lanes *lanes) {
    int needed = 2 * lanes->lane_count + name_columns(lanes) + 2 + TYPE_COLUMNS + COST_COLUMNS;
    return lanes->outline.subject->costs &&
           (!lanes->outline.width || lanes->outline.width >= needed);
}

/* That of the ops under the row. A group keeps its sum, so that frames stay cheap. */
static Cost cost_of(Lanes *lanes, int index) {
    const Node *nodes = lanes->outline.nodes.items;
    const Node *own = &nodes[index];
    Group *group = own->kind == NODE_GROUP ? &lanes->groups.items[own->ref] : NULL;
    if (group && group->cost_known)
        return group->cost;
    Cost cost = {0};
    for (int at = index; at < own->end; at = nodes[at].kind == NODE_OP ? nodes[at].end : at + 1)
        if (nodes[at].kind == NODE_OP)
            cost_add(&cost, &lanes->outline.subject->costs->ops[nodes[at].ref]);
    if (group) {
        group->cost = cost;
        group->cost_known = true;
    }
    return cost;
}

void lanes_forget_costs(Outline *outline) {
    Lanes *lanes = (Lanes *)outline;
    for (int i = 0; i < lanes->groups.count; i++)
        lanes->groups.items[i].cost_known = false;
}

static void add_result(const Lanes *lanes, const Node *node, const Row *row, Line *line) {
    const Subject *subject = lanes->outline.subject;
    const Graph *graph = subject->model->graph;
    int value = node->kind == NODE_OUTPUT ? node->ref : row->result;
    int end = lanes->outline.width ? lanes->outline.width - (shows_costs(lanes) ? COST_COLUMNS : 0)
                                   : INT32_MAX;
    if (node->kind == NODE_WEIGHT)
        describe_array(line, tensor_form(model_tensor(subject->model, node->ref)));
    else if (value != NONE)
        describe_value_type_by(line, type_of_value(subject, value), end);
    if (node->kind == NODE_OP && !text_equal(device_of_op(&graph->ops.items[node->ref]), "cpu"))
        line_addf(line, STYLE_DIM, " %s", graph->ops.items[node->ref].device);
    if (row->label != NONE) {
        line_add(line, STYLE_DIM, "  ← ");
        line_add_tail(line, STYLE_ACCENT, graph->values.items[row->label].name, TYPE_COLUMNS);
    }
    if (row->more_labels)
        line_addf(line, STYLE_DIM, " and %d more", row->more_labels);
}

void lanes_line(Outline *outline, int node, Line *line) {
    Lanes *lanes = (Lanes *)outline;
    const Row *row = &lanes->rows[outline_row_of(outline, node)];
    int start = 2 * lanes->lane_count + name_columns(lanes);
    add_lanes(lanes, row, line);
    add_label(lanes, node, line);
    if (outline->width)
        line_truncate(line, start);
    line_pad(line, start);
    if (shows_costs(lanes) && !outline->width)
        describe_cost_columns(line, cost_of(lanes, node));
    line_space(line, 2);
    add_result(lanes, &outline->nodes.items[node], row, line);
    if (shows_costs(lanes) && outline->width) {
        line_fit(line, outline->width - COST_COLUMNS);
        describe_cost_columns(line, cost_of(lanes, node));
    }
}

void lanes_head(Outline *outline, Line *line) {
    const Lanes *lanes = (const Lanes *)outline;
    int start = 2 * lanes->lane_count + name_columns(lanes);
    line_space(line, 2 * lanes->lane_count + 2);
    line_add(line, STYLE_DIM, "op");
    if (shows_costs(lanes) && !outline->width)
        line_add_right(line, STYLE_DIM, COST_TITLES, start += COST_COLUMNS);
    line_pad(line, start + 2);
    line_add(line, STYLE_DIM, "result");
    if (shows_costs(lanes) && outline->width)
        line_add_right(line, STYLE_DIM, COST_TITLES, outline->width);
}

void lanes_foot(Outline *outline, Line *line) {
    const Lanes *lanes = (const Lanes *)outline;
    line_add(line, STYLE_BOLD, number_counted(graph_of(outline)->ops.count, "op").text);
    if (lanes->hidden_count)
        line_addf(line, STYLE_DIM, ", %s of them plumbing (%s)",
                  number_grouped(lanes->hidden_count).text,
                  outline->width ? "p shows it" : "see --plumbing");
    Line cost = {0};
    if (outline->subject->costs)
        describe_cost(&cost, outline->subject->costs->modules[ROOT_MODULE]);
    if (cost.width && (!outline->width || line->width + cost.width + 3 <= outline->width)) {
        line_add(line, STYLE_DIM, " · ");
        line_add_line(line, &cost);
    }
    line_free(&cost);
}

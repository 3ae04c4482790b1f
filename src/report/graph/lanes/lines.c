/* How the rows of the lanes read. */
#include "analysis/graph/patterns.h"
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

static void add_op_label(const Model *model, const FoldedNode *node, const char *path, Line *line) {
    const Op *op = &model->graph->ops.items[node->ref];
    describe_op_type(line, op);
    if (*path || (model_module_count(model) == 1 && *op->name))
        line_addf(line, STYLE_PLAIN, "  %s", *path ? path : op->name);
}

static void add_folded_label(const Folded *folded, int index, bool open, Line *line) {
    const Graph *graph = folded->model->graph;
    const FoldedNode *node = folded_node(folded, index);
    Text path = {0};
    Text title = {0};
    folded_add_path(&path, folded, node->ancestor, index);
    folded_add_title(&title, folded, index);
    switch (node->kind) {
    case FOLDED_OP:
        add_op_label(folded->model, node, text_string(title.length ? &title : &path), line);
        break;
    case FOLDED_SUBGRAPH:
        line_add(line, STYLE_BOLD, subgraph_attribute(graph, node->ref, node->count));
        if (path.length)
            line_addf(line, STYLE_PLAIN, "  %s", path.data);
        break;
    case FOLDED_INPUT:
    case FOLDED_OUTPUT:
        line_add(line, STYLE_ACCENT, node->kind == FOLDED_INPUT ? "input  " : "output  ");
        line_add_tail(line, STYLE_PLAIN, graph->values.items[node->ref].name, WIDEST_NAME / 2);
        break;
    case FOLDED_INPUTS:
    case FOLDED_OUTPUTS:
        line_add(line, STYLE_ACCENT, node->kind == FOLDED_INPUTS ? "inputs  " : "outputs  ");
        line_add_tail(line, STYLE_PLAIN, text_string(&title), WIDEST_NAME / 2);
        break;
    case FOLDED_RUN:
    case FOLDED_PATTERN:
        if (node->kind == FOLDED_RUN && open)
            line_add(line, STYLE_DIM, number_counted(node->op_count, "op").text);
        else
            line_add(line, STYLE_TYPE, text_string(&title));
        if (path.length)
            line_addf(line, STYLE_PLAIN, "  %s", path.data);
        if (node->kind == FOLDED_PATTERN && !open && pattern_gist(node->ref))
            line_addf(line, STYLE_DIM, "  %s", pattern_gist(node->ref));
        break;
    case FOLDED_MICRO_BATCHES:
        line_add(line, STYLE_BOLD, text_string(&title));
        break;
    default:
        line_add(line, STYLE_BOLD, text_string(&path));
    }
    text_free(&path);
    text_free(&title);
}

/* The mark of a pass is what tells it from the others, so the name gives way, to end by `end`. */
static void add_pass(const FoldedNode *node, int end, Line *line) {
    const char *mark = node->recomputed ? " recomputed" : " bwd";
    if (!node->backward)
        return;
    line_truncate(line, MAX(end - (int)strlen(mark), 1));
    line_add(line, STYLE_WARNING, mark);
}

static void add_label(const Lanes *lanes, int index, int end, Line *line) {
    const Node *node = &lanes->outline.nodes.items[index];
    const FoldedNode *own = lanes_folded(lanes, index);
    bool is_op = own && own->kind == FOLDED_OP;
    bool branch = outline_has_children(&lanes->outline, index);
    bool has_subgraphs = is_op && own->end > node->ref + 1;
    bool marked = branch && (lanes->outline.width || !is_op || has_subgraphs);
    const char *marker = node->open ? "▾ " : "▸ ";
    line_space(line, MIN(2 * node->depth, WIDEST_NAME / 2));
    line_add(line, STYLE_DIM, marked ? marker : "  ");
    if (!own) {
        line_add_tail(line, STYLE_PLAIN, model_tensor(lanes->folded->model, node->ref)->label,
                      WIDEST_NAME / 2);
        return;
    }
    add_folded_label(lanes->folded, node->ref, node->open, line);
    if (own->count && own->kind != FOLDED_SUBGRAPH)
        line_addf(line, STYLE_ACCENT, " ×%d", own->count);
    add_pass(own, end, line);
    if (!own->op_count || is_op || (node->open && own->kind != FOLDED_SUBGRAPH))
        return;
    /* Cut short, it would read as a smaller number. */
    Digits count = number_counted(own->op_count, "op");
    if (line->width + 2 + (int)strlen(count.text) <= end)
        line_addf(line, STYLE_DIM, "  %s", count.text);
}

void lanes_measure(Lanes *lanes) {
    Line line = {0};
    lanes->name_width = 0;
    for (int row = 0; row < MIN(lanes->outline.rows.count, MEASURED_ROWS);
         row++, line_clear(&line)) {
        add_label(lanes, lanes->outline.rows.items[row], INT32_MAX, &line);
        lanes->name_width = CLAMP(line.width, lanes->name_width, WIDEST_NAME);
    }
    line_free(&line);
}

/* On a screen, names give way to types, and costs come only where there is room for both. */
static int name_columns(const Lanes *lanes) {
    int room = lanes->outline.width - 2 * lanes->lane_count;
    return lanes->outline.width ? MIN(lanes->name_width, MAX(room - TYPE_COLUMNS - 2, room / 2 - 2))
                                : lanes->name_width;
}

/* A profile takes the place of the costs, and pushes types aside if it must. */
static bool shows_costs(const Lanes *lanes) {
    if (model_is_profiled(lanes->folded->model))
        return true;
    int needed = 2 * lanes->lane_count + name_columns(lanes) + 2 + TYPE_COLUMNS + COST_COLUMNS;
    return lanes->outline.subject->costs &&
           (!lanes->outline.width || lanes->outline.width >= needed);
}

static Cost cost_of(Lanes *lanes, int index) {
    const Node *node = &lanes->outline.nodes.items[index];
    if (!lanes->costs)
        lanes->costs = folded_costs(lanes->folded, lanes->outline.subject->costs);
    return node->kind == NODE_FOLDED ? lanes->costs[node->ref] : (Cost){0};
}

static void add_cost_columns(Lanes *lanes, int index, Line *line) {
    const Node *node = &lanes->outline.nodes.items[index];
    if (!model_is_profiled(lanes->folded->model)) {
        describe_cost_columns(line, cost_of(lanes, index));
        return;
    }
    if (!lanes->profiles)
        lanes->profiles = folded_profiles(lanes->folded);
    bool is_folded = node->kind == NODE_FOLDED;
    folded_add_profile(line, is_folded ? lanes->profiles[node->ref] : profile_unknown);
}

void lanes_forget_costs(Outline *outline) {
    Lanes *lanes = (Lanes *)outline;
    free(lanes->costs);
    lanes->costs = NULL;
}

/* The value whose type a row shows, or NONE. */
static int result_of(const Lanes *lanes, int index, const Row *row) {
    const Node *node = &lanes->outline.nodes.items[index];
    const FoldedNode *own = lanes_folded(lanes, index);
    if (own->kind == FOLDED_OUTPUT)
        return own->ref;
    if (own->kind == FOLDED_SUBGRAPH && !node->open) {
        Indices results = lanes->folded->model->graph->blocks.items[own->ref].outputs;
        return results.count ? results.items[0] : NONE;
    }
    if (row->result == NONE || own->kind == FOLDED_INPUTS)
        return NONE;
    return folded_leaving(lanes->folded, node->ref, row->result);
}

static void add_result(const Lanes *lanes, int index, const Row *row, Line *line) {
    const Subject *subject = lanes->outline.subject;
    const Graph *graph = subject->model->graph;
    const FoldedNode *own = lanes_folded(lanes, index);
    if (!own) {
        int tensor = lanes->outline.nodes.items[index].ref;
        describe_array(line, tensor_form(model_tensor(subject->model, tensor)));
        return;
    }
    int value = result_of(lanes, index, row);
    int end = lanes->outline.width ? lanes->outline.width - (shows_costs(lanes) ? COST_COLUMNS : 0)
                                   : INT32_MAX;
    if (row->label != NONE) /* the arrow is all that shows of that edge, so it must stay */
        end -= text_columns("  ←…");
    if (value != NONE)
        describe_value_type_by(line, type_of_value(subject, value), end);
    if (own->kind == FOLDED_OP && !text_equal(device_of_op(&graph->ops.items[own->ref]), "cpu"))
        line_addf(line, STYLE_DIM, " %s", graph->ops.items[own->ref].device);
    if (row->label != NONE) {
        line_add(line, STYLE_DIM, "  ← ");
        line_add_tail(line, STYLE_ACCENT, graph->values.items[row->label].name, TYPE_COLUMNS);
    }
    if (row->more_labels)
        line_addf(line, STYLE_DIM, " and %d more", row->more_labels);
}

int lanes_line_start(Outline *outline, int node, Line *line) {
    const Lanes *lanes = (Lanes *)outline;
    add_lanes(lanes, &lanes->rows[outline_row_of(outline, node)], line);
    int end = 2 * lanes->lane_count + name_columns(lanes);
    add_label(lanes, node, outline->width ? end : INT32_MAX, line);
    return end;
}

void lanes_line(Outline *outline, int node, Line *line) {
    Lanes *lanes = (Lanes *)outline;
    const Row *row = &lanes->rows[outline_row_of(outline, node)];
    int start = lanes_line_start(outline, node, line);
    if (outline->width)
        line_truncate(line, start);
    line_pad(line, start);
    if (shows_costs(lanes) && !outline->width)
        add_cost_columns(lanes, node, line);
    line_space(line, 2);
    add_result(lanes, node, row, line);
    if (shows_costs(lanes) && outline->width) {
        line_fit(line, outline->width - COST_COLUMNS);
        add_cost_columns(lanes, node, line);
    }
}

void lanes_head(Outline *outline, Line *line) {
    const Lanes *lanes = (const Lanes *)outline;
    int start = 2 * lanes->lane_count + name_columns(lanes);
    line_space(line, 2 * lanes->lane_count + 2);
    line_add(line, STYLE_DIM, "op");
    const char *titles = model_is_profiled(lanes->folded->model) ? PROFILE_TITLES : COST_TITLES;
    if (shows_costs(lanes) && !outline->width)
        line_add_right(line, STYLE_DIM, titles, start += COST_COLUMNS);
    line_pad(line, start + 2);
    line_add(line, STYLE_DIM, "result");
    if (shows_costs(lanes) && outline->width)
        line_add_right(line, STYLE_DIM, titles, outline->width);
}

void lanes_foot(Outline *outline, Line *line) {
    const Lanes *lanes = (const Lanes *)outline;
    line_add(line, STYLE_BOLD, number_counted(graph_of(outline)->ops.count, "op").text);
    if (lanes->folded->plumbing_count)
        line_addf(line, STYLE_DIM, ", %s of them plumbing (%s)",
                  number_grouped(lanes->folded->plumbing_count).text,
                  outline->width ? "p shows it" : "see --plumbing");
    Line cost = {0};
    if (model_is_profiled(lanes->folded->model)) {
        measured_add_remarks(line, lanes->folded->model);
        return;
    }
    if (outline->subject->costs)
        describe_cost(&cost, outline->subject->costs->modules[ROOT_MODULE]);
    if (cost.width && (!outline->width || line->width + cost.width + 3 <= outline->width)) {
        line_add(line, STYLE_DIM, " · ");
        line_add_line(line, &cost);
        describe_waits(line, outline->subject, outline->subject->costs->modules[ROOT_MODULE],
                       outline->width ? outline->width : INT32_MAX);
    }
    line_free(&cost);
}

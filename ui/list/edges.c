#include "ui/list/edges.h"

#include "analysis/graph/plumbing.h"
#include "base/indices.h"
#include "report/graph/ops.h"
#include "ui/facts.h"

/* The row under the cursor, with what is hidden inside it. */
typedef struct {
    Outline *outline;
    const Graph *graph;
    int first, end;
    int *op_nodes;                   /* by op: its first node, or NONE */
    int *input_nodes, *output_nodes; /* by value: its first and its last node, or NONE */
    bool *taken;                     /* by node */
    bool *followed;                  /* by value */
    IntVec *choices;
} Around;

/* The op of the node, or NULL. */
static const Op *op_at(Outline *outline, int node) {
    Target target = outline_target(outline, node);
    return target.kind == TARGET_OP ? &graph_of(outline)->ops.items[target.index] : NULL;
}

/* Of the nodes that a row stands for. An op stands for itself alone. */
static int end_of(Outline *outline, int node) {
    return op_at(outline, node) ? node + 1 : outline->nodes.items[node].end;
}

static void index_nodes(Around *around) {
    for (int node = around->outline->nodes.count - 1; node >= 0; node--) {
        Target target = outline_target(around->outline, node);
        if (target.kind == TARGET_OP)
            around->op_nodes[target.index] = node;
        if (target.kind == TARGET_VALUE) {
            around->input_nodes[target.index] = node;
            around->output_nodes[target.index] = MAX(around->output_nodes[target.index], node);
        }
    }
}

static void offer(Around *around, int node) {
    bool inside = node >= around->first && node < around->end;
    if (node == NONE || inside || around->taken[node])
        return;
    around->taken[node] = true;
    vec_push(around->choices, node);
}

/* The view that has no row, if the op is one of this value; else NULL. */
static const Op *hidden_view(const Around *around, int index, int value) {
    const Op *op = &around->graph->ops.items[index];
    bool is_view = around->op_nodes[index] == NONE && op_hands_on(op);
    return is_view && (op->inputs.items[0] == value || op->outputs.items[0] == value) ? op : NULL;
}

static void offer_users(Around *around, int index, IntVec *further) {
    const Value *value = &around->graph->values.items[index];
    for (int i = 0; i < value->consumer_count; i++) {
        const Op *view = hidden_view(around, value->consumers[i], index);
        if (view)
            vec_push(further, view->outputs.items[0]);
        offer(around, around->op_nodes[value->consumers[i]]);
    }
    if (value->is_output)
        offer(around, around->output_nodes[index]);
}

static void offer_maker(Around *around, int index, IntVec *further) {
    int producer = around->graph->values.items[index].producer;
    const Op *view = producer == NONE ? NULL : hidden_view(around, producer, index);
    if (view)
        vec_push(further, view->inputs.items[0]);
    offer(around, producer == NONE ? around->input_nodes[index] : around->op_nodes[producer]);
}

/* Edges pass through hidden views. */
static void offer_ends(Around *around, int index, bool forward) {
    if (index == NONE || value_weight(around->graph, index) != NONE)
        return;
    IntVec values = {0};
    vec_push(&values, index);
    for (int i = 0; i < values.count; i++) {
        if (around->followed[values.items[i]])
            continue;
        around->followed[values.items[i]] = true;
        if (forward)
            offer_users(around, values.items[i], &values);
        else
            offer_maker(around, values.items[i], &values);
    }
    vec_free(&values);
}

static void offer_op_ends(Around *around, const Op *op, bool forward) {
    if (forward) {
        for (int i = 0; i < op->outputs.count; i++)
            offer_ends(around, op->outputs.items[i], true);
    } else {
        for (int i = 0; i < op_need_count(op); i++)
            offer_ends(around, op_need(op, i), false);
    }
}

static void find_choices(OpList *ops, int node, bool forward) {
    Outline *outline = ops->list.outline;
    const Graph *graph = graph_of(outline);
    Arena arena = {0};
    Around around = {.outline = outline,
                     .graph = graph,
                     .first = node,
                     .end = end_of(outline, node),
                     .op_nodes = arena_nones(&arena, graph->ops.count),
                     .input_nodes = arena_nones(&arena, graph->values.count),
                     .output_nodes = arena_nones(&arena, graph->values.count),
                     .taken = arena_array(&arena, bool, outline->nodes.count),
                     .followed = arena_array(&arena, bool, graph->values.count),
                     .choices = &ops->choices};
    index_nodes(&around);
    ops->choices.count = 0;
    for (int at = around.first; at < around.end; at++) {
        Target target = outline_target(outline, at);
        if (target.kind == TARGET_VALUE)
            offer_ends(&around, target.index, forward);
        else if (target.kind == TARGET_OP)
            offer_op_ends(&around, op_at(outline, at), forward);
    }
    arena_free(&arena);
}

static void say_choice(OpList *ops) {
    if (ops->choices.count > 1)
        app_say(ops->list.screen.app, STYLE_PLAIN,
                "edge %d of %d · ; takes the next · Esc goes back", ops->choice + 1,
                ops->choices.count);
}

static void follow(OpList *ops, int node, bool forward) {
    find_choices(ops, node, forward);
    ops->choice = 0;
    if (ops->choices.count)
        list_jump_to(&ops->list, ops->choices.items[0]);
    else
        app_say(ops->list.screen.app, STYLE_DIM,
                forward ? "nothing here uses it" : "no op here feeds it");
    say_choice(ops);
}

static void take_other_edge(OpList *ops, int node) {
    bool on_a_choice = ops->choices.count > 1 && ops->choices.items[ops->choice] == node;
    if (!on_a_choice || !ops->list.trail.count) {
        app_say(ops->list.screen.app, STYLE_DIM, "there is no other edge; follow one with [ or ]");
        return;
    }
    ops->choice = (ops->choice + 1) % ops->choices.count;
    list_move_to(&ops->list, ops->choices.items[ops->choice]);
    say_choice(ops);
}

/* The tensor that the node is, or the first that its op uses; or NONE. */
static int weight_at(Outline *outline, int node) {
    Target target = outline_target(outline, node);
    if (target.kind == TARGET_TENSOR)
        return target.index;
    const Op *op = op_at(outline, node);
    int weight = NONE;
    for (int i = 0; op && i < op->inputs.count && weight == NONE; i++)
        weight = value_weight(graph_of(outline), op->inputs.items[i]);
    return weight;
}

/* The first weight that the row, or any op inside it, uses. */
static void open_weight(OpList *ops, int node) {
    Outline *outline = ops->list.outline;
    int end = end_of(outline, node);
    int weight = NONE;
    for (int at = node; at < end && weight == NONE; at++)
        weight = weight_at(outline, at);
    if (weight == NONE)
        app_say(ops->list.screen.app, STYLE_DIM, "it uses no weight");
    else
        app_follow(ops->list.screen.app, TARGET(TENSOR, weight));
}

/* Of a module, the result of its last op; of anything else, the graph's outputs. */
static int traced_value(Outline *outline, int node) {
    Target target = outline_target(outline, node);
    if (target.kind == TARGET_VALUE)
        return target.index;
    const Op *op = op_at(outline, node);
    if (target.kind == TARGET_MODULE)
        for (int at = outline->nodes.items[node].end - 1; at > node && !op; at--)
            op = op_at(outline, at);
    return op && op->outputs.count ? op->outputs.items[0] : NONE;
}

bool op_list_act(Screen *screen, Action action) {
    OpList *ops = (OpList *)screen;
    App *app = screen->app;
    int node = list_node(&ops->list);
    if (node == NONE || !app->subject.model->graph || ops->list.model != app->subject.model)
        return list_act(screen, action);
    Target target = list_target(screen);
    bool is_leaf = !outline_has_children(ops->list.outline, node);
    bool has_details = is_leaf && (target.kind == TARGET_OP || target.kind == TARGET_VALUE);
    if (action == ACTION_PRODUCER || action == ACTION_CONSUMER)
        follow(ops, node, action == ACTION_CONSUMER);
    else if (action == ACTION_OTHER_EDGE)
        take_other_edge(ops, node);
    else if (action == ACTION_WEIGHT)
        open_weight(ops, node);
    else if (action == ACTION_TRACE)
        app_push(app, trace_screen_open(app, traced_value(ops->list.outline, node)));
    else if (action == ACTION_BIND)
        facts_prompt_sizes(screen);
    else if (action == ACTION_OPEN && has_details && app_screen(app) == app->tabs[TAB_GRAPH])
        app_push(app, details_screen_open(app, target));
    else
        return list_act(screen, action);
    return true;
}

void op_list_close(Screen *screen) {
    vec_free(&((OpList *)screen)->choices);
    list_close(screen);
}

bool op_list_needs_graph(OpList *ops) {
    App *app = ops->list.screen.app;
    facts_want_shapes(app);
    if (app->subject.model->graph)
        return true;
    Text advice = {0};
    if (!facts_building_graph(app))
        add_no_graph_advice(&advice, app->subject.model, facts_why_no_graph(app));
    list_set_notice(&ops->list, STYLE_BOLD, text_string(&advice));
    text_free(&advice);
    return false;
}

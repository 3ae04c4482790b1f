/* The graph, as lanes or as a listing. */
#include "report/graph/lanes/lanes.h"
#include "report/graph/listing.h"
#include "report/graph/ops.h"
#include "ui/facts.h"
#include "ui/list/edges.h"

typedef struct {
    OpList ops;
    LanesOptions lanes;
    bool listed, fused;
    Target sought; /* while the graph is being built */
} GraphScreen;

static void rebuild(GraphScreen *graph) {
    List *list = &graph->ops.list;
    App *app = list->screen.app;
    bool has_graph = op_list_needs_graph(&graph->ops);
    bool takes_keys = has_graph || facts_building_graph(app); /* they wait for it */
    list->screen.scopes = takes_keys ? IN(LIST) | IN(OUTLINE) | IN(OPS) | IN(GRAPH) : 0;
    if (!has_graph)
        return;
    Outline *outline;
    if (graph->listed) {
        ListingOptions options = {graph->fused, graph->lanes.no_backward};
        outline = listing_new(&app->subject, &options);
    } else {
        outline = lanes_new(&app->subject, &graph->lanes);
        int own_rows = graph_of(outline)->provenance ? 2 : 1; /* that, and its totals */
        lanes_open_to_fit(outline, list_room(app) - own_rows);
    }
    list->paneless = graph->listed;
    list_set_outline(list, outline);
}

/* Whether the op is inside that module, or uses that tensor or value. */
static bool op_concerns(const Model *model, const Op *op, Target target) {
    if (target.kind == TARGET_MODULE)
        return model_contains(model, target.index, op->module);
    for (int i = 0; i < op->inputs.count; i++) {
        int input = op->inputs.items[i];
        if (input == NONE)
            continue;
        int used = target.kind == TARGET_VALUE ? input : model->graph->values.items[input].tensor;
        bool is_piece = target.kind == TARGET_TENSOR && used != NONE &&
                        model_tensor(model, used)->piece_of == target.index;
        if (used == target.index || is_piece)
            return true;
    }
    return false;
}

/* The first op that concerns the target, or NONE. */
static int first_node_for(Outline *outline, Target target) {
    const Model *model = outline->subject->model;
    for (int node = 0; node < outline->nodes.count; node++) {
        Target own = outline_target(outline, node);
        if (own.kind == TARGET_OP &&
            op_concerns(model, &model->graph->ops.items[own.index], target))
            return node;
    }
    return NONE;
}

static bool seek(Screen *screen, Target target) {
    GraphScreen *graph = (GraphScreen *)screen;
    List *list = &graph->ops.list;
    if (!list->outline) {
        graph->sought = target;
        return facts_building_graph(screen->app);
    }
    const Graph *all = screen->app->subject.model->graph;
    if (target.kind == TARGET_VALUE && all->values.items[target.index].producer != NONE)
        target = TARGET(OP, all->values.items[target.index].producer);
    target.run = 0;
    int node = outline_find_target(list->outline, target);
    bool hides_ops = !graph->lanes.plumbing || graph->fused;
    if (node == NONE && target.kind == TARGET_OP && hides_ops) {
        graph->lanes.plumbing = true; /* it is hidden, and was asked for */
        graph->fused = false;
        rebuild(graph);
        node = outline_find_target(list->outline, target);
    }
    if (node == NONE && target.kind != TARGET_OP)
        node = first_node_for(list->outline, target);
    if (node != NONE && screen->app->tab == TAB_GRAPH)
        list_jump_to(list, node);
    else if (node != NONE)
        list_move_to(list, node);
    return node != NONE;
}

/* The other view opens on the same op. */
static void switch_view(GraphScreen *graph) {
    List *list = &graph->ops.list;
    Target target = list_target(&list->screen);
    graph->listed = !graph->listed;
    list_set_notice(list, STYLE_PLAIN, NULL);
    list->cursor = 0;
    list->shift = 0;
    rebuild(graph);
    int node = NONE;
    if (target.kind == TARGET_OP)
        node = outline_find_target(list->outline, target);
    else if (target.kind != TARGET_NONE)
        node = first_node_for(list->outline, target);
    if (node != NONE)
        list_move_to(list, node);
}

static bool act(Screen *screen, Action action) {
    GraphScreen *graph = (GraphScreen *)screen;
    const struct {
        Action action;
        bool *option;
    } switches[] = {{ACTION_PLUMBING, &graph->lanes.plumbing},
                    {ACTION_FOLD, &graph->lanes.unfolded},
                    {ACTION_BACKWARD, &graph->lanes.no_backward},
                    {ACTION_FUSE, &graph->fused}};
    if (!graph->ops.list.outline)
        return false;
    if (action == ACTION_LISTING || (action == ACTION_FUSE && !graph->listed))
        switch_view(graph);
    for (int i = 0; i < COUNT_OF(switches); i++)
        if (action == switches[i].action) {
            *switches[i].option = !*switches[i].option;
            rebuild(graph);
            return true;
        }
    return action == ACTION_LISTING || op_list_act(screen, action);
}

static void changed(Screen *screen, Change change) {
    GraphScreen *graph = (GraphScreen *)screen;
    Target sought = graph->sought;
    if (change == CHANGE_MODEL) {
        graph->sought = (Target){0};
        rebuild(graph);
    } else if (change == CHANGE_SHAPES && !graph->ops.list.outline) {
        rebuild(graph);
        if (sought.kind != TARGET_NONE && graph->ops.list.outline && !seek(screen, sought))
            app_say(screen->app, STYLE_DIM, "it has no ops");
    } else if (change == CHANGE_SHAPES && !graph->listed) {
        lanes_forget_costs(graph->ops.list.outline);
    }
}

static void draw(Screen *screen, Rect area) {
    Line line = {0};
    describe_provenance(&line, screen->app->subject.model);
    if (line.width) {
        Rect row = rect_spare_top(&area, 6);
        rect_take_left(&row, 1);
        terminal_put(row, 0, &line, LOOK_NORMAL);
    }
    line_free(&line);
    list_draw(screen, area);
}

static void command(Screen *screen, Text *text) {
    const GraphScreen *graph = (const GraphScreen *)screen;
    app_add_command(screen->app, "graph", text);
    if (graph->listed) {
        text_add(text, " --format list");
        text_add(text, graph->fused ? " --fuse" : "");
    } else {
        text_add(text, graph->lanes.plumbing ? " --plumbing" : "");
        text_add(text, graph->lanes.unfolded ? " --no-fold" : "");
    }
    text_add(text, graph->lanes.no_backward ? " --no-backward" : "");
    facts_add_dim_flags(screen->app, text);
    app_add_graph_part(screen->app, text);
}

Screen *graph_screen_open(App *app) {
    static const ScreenOps ops = {LIST_OPS,           .draw = draw,           .act = act,
                                  .changed = changed, .close = op_list_close, .seek = seek,
                                  .command = command};
    GraphScreen *graph = screen_new(app, sizeof *graph, &ops, 0);
    rebuild(graph);
    return &graph->ops.list.screen;
}

/* The graph, as lanes, as a listing or as boxes. */
#include "report/graph/lanes/lanes.h"
#include "report/graph/listing.h"
#include "report/graph/ops.h"
#include "ui/facts.h"
#include "ui/screens/boxes.h"

typedef struct {
    OpList ops;
    FoldOptions lanes;
    bool listed, fused;
    bool boxed; /* the lanes are shown as boxes */
    BoxesView boxes;
    int left_at, came_to; /* the nodes of the lanes and of the listing, as V went between them */
    Target sought;        /* while the graph is being built */
} GraphScreen;

static bool shows_boxes(const GraphScreen *graph) {
    return graph->boxed && list_node(&graph->ops.list) != NONE;
}

static unsigned scopes_of(const GraphScreen *graph) {
    return IN(LIST) | IN(OPS) | IN(GRAPH) | (graph->boxed ? IN(BOXES) : IN(OUTLINE));
}

static void rebuild(GraphScreen *graph) {
    boxes_forget(&graph->boxes);
    graph->came_to = NONE;
    List *list = &graph->ops.list;
    App *app = list->screen.app;
    bool has_graph = op_list_needs_graph(&graph->ops);
    bool takes_keys = has_graph || facts_building_graph(app); /* they wait for it */
    list->screen.scopes = takes_keys ? scopes_of(graph) : 0;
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

/* An op that is plumbing has no row of its own, but counts in one. */
static int node_like(GraphScreen *graph, Target target) {
    Outline *outline = graph->ops.list.outline;
    if (target.kind == TARGET_NONE)
        return NONE;
    if (target.kind != TARGET_OP)
        return first_node_for(outline, target);
    if (graph->listed)
        return outline_find_target(outline, target);
    int node = lanes_folded_graph(outline)->op_nodes[target.index];
    return node > 0 ? lanes_node_for(outline, node) : NONE;
}

/* The other view opens on the same op, or where the lanes were left if the cursor has not moved. */
static void switch_listing(GraphScreen *graph) {
    List *list = &graph->ops.list;
    Target target = list_target(&list->screen);
    int left_at = list_node(list);
    bool goes_back = graph->listed && left_at != NONE && left_at == graph->came_to;
    graph->boxed = graph->listed;
    graph->listed = !graph->listed;
    list_set_notice(list, STYLE_PLAIN, NULL);
    list->cursor = 0;
    list->shift = 0;
    rebuild(graph);
    int node = goes_back ? graph->left_at : node_like(graph, target);
    if (node != NONE)
        list_move_to(list, node);
    graph->left_at = left_at;
    graph->came_to = graph->listed ? list_node(list) : NONE;
}

static void next_view(GraphScreen *graph) {
    if (!graph->boxed) {
        switch_listing(graph);
        return;
    }
    graph->boxed = false;
    graph->ops.list.screen.scopes = scopes_of(graph);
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
    if (action == ACTION_LAYOUT) {
        next_view(graph);
        return true;
    }
    if (action == ACTION_FUSE && !graph->listed)
        switch_listing(graph);
    for (int i = 0; i < COUNT_OF(switches); i++)
        if (action == switches[i].action) {
            *switches[i].option = !*switches[i].option;
            rebuild(graph);
            return true;
        }
    if (shows_boxes(graph))
        return boxes_act(&graph->boxes, &graph->ops, action);
    return op_list_act(screen, action);
}

static void click(Screen *screen, int x, int y) {
    GraphScreen *graph = (GraphScreen *)screen;
    if (shows_boxes(graph))
        boxes_click(&graph->boxes, &graph->ops, x, y);
    else
        list_click(screen, x, y);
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
        boxes_forget(&graph->boxes);
    }
}

static void draw(Screen *screen, Rect area) {
    GraphScreen *graph = (GraphScreen *)screen;
    Line line = {0};
    describe_provenance(&line, screen->app->subject.model);
    if (line.width) {
        Rect row = rect_spare_top(&area, 6);
        rect_take_left(&row, 1);
        terminal_put(row, 0, &line, LOOK_NORMAL);
    }
    line_free(&line);
    if (shows_boxes(graph))
        boxes_draw(&graph->boxes, &graph->ops, area);
    else
        list_draw(screen, area);
}

static void command(Screen *screen, Text *text) {
    const GraphScreen *graph = (const GraphScreen *)screen;
    app_add_command(screen->app, "graph", text);
    if (graph->listed) {
        text_add(text, " --format list");
        text_add(text, graph->fused ? " --fuse" : "");
    } else {
        text_add(text, graph->boxed ? " --format boxes" : "");
        text_add(text, graph->lanes.plumbing ? " --plumbing" : "");
        text_add(text, graph->lanes.unfolded ? " --no-fold" : "");
    }
    text_add(text, graph->lanes.no_backward ? " --no-backward" : "");
    facts_add_dim_flags(screen->app, text);
    if (shows_boxes(graph))
        boxes_add_level(&graph->ops, text);
    else
        app_add_graph_part(screen->app, text);
}

static void close_screen(Screen *screen) {
    boxes_forget(&((GraphScreen *)screen)->boxes);
    op_list_close(screen);
}

Screen *graph_screen_open(App *app) {
    static const ScreenOps ops = {.draw = draw,
                                  .act = act,
                                  .click = click,
                                  .changed = changed,
                                  .is_loading = list_is_loading,
                                  .close = close_screen,
                                  .target = list_target,
                                  .seek = seek,
                                  .name = list_name,
                                  .command = command};
    GraphScreen *graph = screen_new(app, sizeof *graph, &ops, 0);
    rebuild(graph);
    return &graph->ops.list.screen;
}

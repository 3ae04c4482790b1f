#include "report/graph/trace.h"
#include "model/graph_parts.h"
#include "ui/facts.h"
#include "ui/list/edges.h"

typedef struct {
    OpList ops;
    int value; /* or NONE for the outputs */
} TraceScreen;

static const char *value_name(const TraceScreen *trace) {
    const Graph *graph = trace->ops.list.screen.app->subject.model->graph;
    return trace->value == NONE ? NULL : graph->values.items[trace->value].name;
}

static void draw(Screen *screen, Rect area) {
    const char *name = value_name((TraceScreen *)screen);
    Line line = {0};
    line_add(&line, STYLE_DIM, " Trace of ");
    line_add_tail(&line, STYLE_BOLD, name ? name : "the outputs", area.width - line.width);
    screen_draw_line(rect_take_top(&area, 1), &line);
    list_draw(screen, area);
}

static void command(Screen *screen, Text *text) {
    const char *name = value_name((TraceScreen *)screen);
    app_add_command(screen->app, "trace", text);
    facts_add_dim_flags(screen->app, text);
    if (!name) {
        app_add_graph_part(screen->app, text);
        return;
    }
    const ModelPart *part = graph_part_in_view(screen->app->subject.model);
    Text path = {0};
    text_addf(&path, "%s%s", part ? part->prefix : "", name);
    command_add_name(text, text_string(&path));
    text_free(&path);
}

Screen *trace_screen_open(App *app, int value) {
    enum { FIRST_LEVELS = 8 };
    static const ScreenOps ops = {LIST_OPS, .draw = draw, .act = op_list_act,
                                  .close = op_list_close, .command = command};
    TraceScreen *trace = screen_new(app, sizeof *trace, &ops, IN(LIST) | IN(OUTLINE) | IN(OPS));
    trace->value = value;
    Outline *outline = trace_new(&app->subject, value, &TRACE_DEFAULTS);
    outline_open_to_depth(outline, FIRST_LEVELS);
    list_set_outline(&trace->ops.list, outline);
    return &trace->ops.list.screen;
}

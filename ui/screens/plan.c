#include "report/plan/plan.h"
#include "ui/facts.h"
#include "ui/list/edges.h"

typedef struct {
    OpList ops;
    char *places, *capacities; /* as typed, or NULL */
    Text spread;               /* the places that the plan chose itself, to start editing from */
} PlanScreen;

static bool plan_with(PlanScreen *screen, const char *places, const char *capacities,
                      Error *error) {
    App *app = screen->ops.list.screen.app;
    Arena arena = {0};
    PlanOptions options = {0};
    options.places = prompt_words(&arena, places, &options.place_count);
    options.capacities = prompt_words(&arena, capacities, &options.capacity_count);
    Plan *plan = plan_new(app->subject.model, app->subject.shapes, &options, error);
    arena_free(&arena);
    if (!plan)
        return false;
    text_clear(&screen->spread);
    for (int i = 0; i < plan->spread.count; i++)
        text_addf(&screen->spread, "%s%s", i ? " " : "", plan->spread.items[i]);
    list_set_outline(&screen->ops.list, plan_outline_new(&app->subject, plan, PLAN_BROWSABLE));
    return true;
}

static bool is_ready(const App *app) {
    return app->subject.model->graph ? app->subject.shapes != NULL : !facts_building_graph(app);
}

static void rebuild(PlanScreen *screen) {
    App *app = screen->ops.list.screen.app;
    Error error;
    screen->ops.list.screen.scopes = IN(LIST) | IN(OUTLINE) | IN(PLAN);
    facts_want_shapes(app);
    if (app->subject.model->graph || facts_building_graph(app))
        screen->ops.list.screen.scopes |= IN(OPS);
    if (!is_ready(app))
        list_set_notice(&screen->ops.list, STYLE_DIM, "");
    else if (!plan_with(screen, screen->places, screen->capacities, &error))
        list_set_notice(&screen->ops.list, STYLE_ERROR, error.text);
}

/* Capacities of devices that a new placement no longer uses are dropped. */
static bool accept_places(Screen *screen, const char *text, Error *error) {
    PlanScreen *plan = (PlanScreen *)screen;
    if (!plan_with(plan, text, plan->capacities, error)) {
        if (!plan_with(plan, text, NULL, error))
            return false;
        prompt_keep(&plan->capacities, NULL);
    }
    prompt_keep(&plan->places, text);
    return true;
}

static bool accept_capacities(Screen *screen, const char *text, Error *error) {
    PlanScreen *plan = (PlanScreen *)screen;
    if (!plan_with(plan, plan->places, text, error))
        return false;
    prompt_keep(&plan->capacities, text);
    return true;
}

static bool act(Screen *screen, Action action) {
    static const PromptOps place = {
        .label = "place: ", .example = "*=cuda:0 encoder.*=cuda:1", .accept = accept_places};
    static const PromptOps capacity = {
        .label = "capacity: ", .example = "cuda:0=24GiB cuda:1=24GiB", .accept = accept_capacities};
    PlanScreen *plan = (PlanScreen *)screen;
    const char *places = plan->spread.length ? plan->spread.data : plan->places;
    if (action == ACTION_PLACE && is_ready(screen->app))
        prompt_open(screen, &place, places ? places : "");
    else if (action == ACTION_CAPACITY && is_ready(screen->app))
        prompt_open(screen, &capacity, plan->capacities ? plan->capacities : "");
    else
        return op_list_act(screen, action);
    return true;
}

static void changed(Screen *screen, Change change) {
    if (change == CHANGE_MODEL || change == CHANGE_SHAPES)
        rebuild((PlanScreen *)screen);
}

static void command(Screen *screen, Text *text) {
    app_add_command(screen->app, "plan", text);
    text_add_flags(text, "--place", ((PlanScreen *)screen)->places);
    text_add_flags(text, "--capacity", ((PlanScreen *)screen)->capacities);
    facts_add_dim_flags(screen->app, text);
    app_add_graph_part(screen->app, text);
}

static void close_screen(Screen *screen) {
    free(((PlanScreen *)screen)->places);
    free(((PlanScreen *)screen)->capacities);
    text_free(&((PlanScreen *)screen)->spread);
    op_list_close(screen);
}

static void draw(Screen *screen, Rect area) {
    enum { ROOM_FOR_BOTH = 130 };
    ((List *)screen)->paneless = area.width < ROOM_FOR_BOTH;
    list_draw(screen, area);
}

Screen *plan_screen_open(App *app) {
    static const ScreenOps ops = {LIST_OPS,           .draw = draw,          .act = act,
                                  .changed = changed, .close = close_screen, .command = command};
    PlanScreen *plan = screen_new(app, sizeof *plan, &ops, 0);
    rebuild(plan);
    return &plan->ops.list.screen;
}

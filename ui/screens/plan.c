#include "report/plan/plan.h"
#include "ui/facts.h"
#include "ui/list/edges.h"
#include "ui/screens/plan_keys.h"

typedef struct {
    OpList ops;
    char *places, *capacities; /* as typed, or NULL */
    Text spread;               /* the places that the plan chose itself, to start editing from */
    Workload workload;
} PlanScreen;

static bool plan_with(PlanScreen *screen, const char *places, const char *capacities,
                      const Workload *workload, Error *error) {
    App *app = screen->ops.list.screen.app;
    Arena arena = {0};
    Bindings bindings = {0};
    facts_read_sizes(app, &bindings);
    PlanOptions options = {.workload = *workload, .bindings = &bindings};
    options.places = prompt_words(&arena, places, &options.place_count);
    options.capacities = prompt_words(&arena, capacities, &options.capacity_count);
    Plan *plan = plan_new(app->subject.model, app->subject.shapes, &options, error);
    arena_free(&arena);
    vec_free(&bindings);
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
    else if (!plan_with(screen, screen->places, screen->capacities, &screen->workload, &error))
        list_set_notice(&screen->ops.list, STYLE_ERROR, error.text);
}

/* Capacities of devices that a new placement no longer uses are dropped. */
static bool accept_places(Screen *screen, const char *text, Error *error) {
    PlanScreen *plan = (PlanScreen *)screen;
    Workload workload = plan->workload;
    workload.split = SPLIT_LAYERS;
    if (!plan_with(plan, text, plan->capacities, &workload, error)) {
        if (!plan_with(plan, text, NULL, &workload, error))
            return false;
        prompt_keep(&plan->capacities, NULL);
    }
    plan->workload = workload;
    prompt_keep(&plan->places, text);
    return true;
}

static bool accept_capacities(Screen *screen, const char *text, Error *error) {
    PlanScreen *plan = (PlanScreen *)screen;
    if (!plan_with(plan, plan->places, text, &plan->workload, error))
        return false;
    prompt_keep(&plan->capacities, text);
    list_move_to(&plan->ops.list, 0);
    return true;
}

/* The bars are at the top, so that is where the cursor goes. */
static bool change_workload(PlanScreen *plan, const Workload *workload, Error *error) {
    if (!plan_with(plan, plan->places, plan->capacities, workload, error))
        return false;
    plan->workload = *workload;
    list_move_to(&plan->ops.list, 0);
    return true;
}

static bool accept_workload(Screen *screen, const char *text, Error *error) {
    Arena arena = {0};
    Workload workload = {0};
    int count;
    char **words = prompt_words(&arena, text, &count);
    bool ok = workload_read(&workload, words, count, error) &&
              change_workload((PlanScreen *)screen, &workload, error);
    arena_free(&arena);
    return ok;
}

static void prompt_workload(PlanScreen *plan) {
    static const PromptOps ops = {.label = "options: ",
                                  .example = "--context 32k --train adamw --lora 16",
                                  .accept = accept_workload};
    Text flags = {0};
    workload_add_flags(&flags, &plan->workload, &(Workload){0});
    prompt_open(&plan->ops.list.screen, &ops, flags.length ? flags.data + 1 : "");
    text_free(&flags);
}

static bool apply_key(PlanScreen *plan, Action action) {
    App *app = plan->ops.list.screen.app;
    Workload workload = plan->workload;
    if (!plan_key_apply(&workload, action))
        return false;
    if (!workload.context)
        workload.context = fit_usual_context(app->subject.model);
    Error error;
    if (!change_workload(plan, &workload, &error))
        app_say(app, STYLE_ERROR, "%s", error.text);
    return true;
}

static bool act(Screen *screen, Action action) {
    static const PromptOps place = {
        .label = "place: ", .example = "*=cuda:0 encoder.*=cuda:1", .accept = accept_places};
    static const PromptOps capacity = {.label = "capacity: ",
                                       .example = "cuda:0=24GiB cuda:1=24GiB, or 8x80GiB",
                                       .accept = accept_capacities};
    PlanScreen *plan = (PlanScreen *)screen;
    const char *places = plan->spread.length ? plan->spread.data : plan->places;
    if (!is_ready(screen->app))
        return op_list_act(screen, action);
    if (action == ACTION_PLACE)
        prompt_open(screen, &place, places ? places : "");
    else if (action == ACTION_CAPACITY)
        prompt_open(screen, &capacity, plan->capacities ? plan->capacities : "");
    else if (action == ACTION_WORKLOAD)
        prompt_workload(plan);
    else
        return apply_key(plan, action) || op_list_act(screen, action);
    return true;
}

static void changed(Screen *screen, Change change) {
    if (change == CHANGE_MODEL || change == CHANGE_SHAPES)
        rebuild((PlanScreen *)screen);
}

static void command(Screen *screen, Text *text) {
    app_add_command(screen->app, "plan", text);
    workload_add_flags(text, &((PlanScreen *)screen)->workload, &(Workload){0});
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

/* The keys of a run's chart. */
#include "ui/live/attachment.h"
#include "ui/live/run_screen.h"
#include "ui/snapshots.h"

Chart *run_screen_chart(RunScreen *screen) {
    const App *app = screen->list.screen.app;
    Chart *chart = &screen->chart;
    chart->run = app->attachment ? &attachment_state(app)->run : &screen->log->run;
    chart->model = app->subject.model;
    chart->width = app->size.width - 2;
    return chart;
}

void run_screen_focus(RunScreen *screen, bool on_chart) {
    Screen *base = &screen->list.screen;
    screen->on_chart = on_chart || !screen->list.outline;
    screen->chart_alone = screen->chart_alone && screen->on_chart;
    screen->list.hides_cursor = screen->on_chart;
    base->scopes = IN(RUN) | (screen->on_chart ? IN(CHART) : IN(LIST) | IN(OUTLINE));
    if (base->app->attachment && !screen->on_chart)
        base->scopes |= IN(LIVE);
    if (base->app->subject.model->snapshots.count && screen->on_chart)
        base->scopes |= IN(CHART_OF_CHECKPOINTS);
}

static bool accept_place(Screen *base, const char *text, Error *error) {
    RunScreen *screen = (RunScreen *)base;
    Chart *chart = run_screen_chart(screen);
    Text digits = {0};
    for (const char *at = text; *at; at++)
        if (*at != ',')
            text_append(&digits, at, 1);
    int64_t step;
    bool is_step = text_to_int(text_string(&digits), &step);
    text_free(&digits);
    if (!is_step)
        return !*text || chart_choose(chart, text, error);
    chart_go_to_step(chart, step);
    run_screen_focus(screen, true);
    return true;
}

static void go_to_event(RunScreen *screen, int direction) {
    App *app = screen->list.screen.app;
    run_screen_focus(screen, screen->on_chart || screen->plot.height);
    if (chart_go_to_event(&screen->chart, direction))
        return;
    if (!screen->chart.run->events.count)
        app_say(app, STYLE_DIM, "the run has had no spike or other event");
    else
        app_say(app, STYLE_DIM, "no %s event", direction > 0 ? "later" : "earlier");
}

static void open_nearest_snapshot(RunScreen *screen) {
    App *app = screen->list.screen.app;
    const Chart *chart = &screen->chart;
    int64_t step = run_step_at(chart->run, chart_cursor(chart));
    int nearest = snapshot_nearest(chart->model, step);
    if (nearest == NONE)
        app_say(app, STYLE_DIM, "this run has no checkpoint or snapshot to open");
    else if (nearest == chart->model->snapshot)
        app_seek(app, TAB_TREE, TARGET(MODULE, ROOT_MODULE));
    else
        snapshots_go_near(app, step);
}

/* These work from the list too. */
static bool act_anywhere(RunScreen *screen, Action action) {
    static const PromptOps place = {
        .label = "go to: ", .example = "a step, or a scalar's name", .accept = accept_place};
    Chart *chart = &screen->chart;
    if (action == ACTION_NEXT_EVENT || action == ACTION_PREVIOUS_EVENT) {
        go_to_event(screen, action == ACTION_NEXT_EVENT ? 1 : -1);
    } else if (action == ACTION_NEXT_METRIC || action == ACTION_PREVIOUS_METRIC) {
        chart_choose_next(chart, action == ACTION_NEXT_METRIC ? 1 : -1);
    } else if (action == ACTION_SCALE) {
        chart->logarithmic = !chart->logarithmic;
    } else if (action == ACTION_GO_TO) {
        prompt_open(&screen->list.screen, &place, "");
    } else if (action == ACTION_LAYOUT) {
        screen->chart_alone = !screen->chart_alone;
        run_screen_focus(screen, screen->chart_alone || screen->on_chart);
    } else {
        return false;
    }
    return true;
}

static bool move(Chart *chart, Action action) {
    int page = MAX((chart->width - CHART_GUTTER) / 4, 1);
    const struct {
        Action action;
        int columns;
        double factor;
    } moves[] = {
        {ACTION_LEFT, -1, 0},         {ACTION_RIGHT, 1, 0},       {ACTION_PAGE_LEFT, -page, 0},
        {ACTION_PAGE_RIGHT, page, 0}, {ACTION_PAGE_UP, -page, 0}, {ACTION_PAGE_DOWN, page, 0},
        {ACTION_ZOOM_IN, 0, 2},       {ACTION_ZOOM_OUT, 0, 0.5},  {ACTION_WHEEL_UP, 0, 2},
        {ACTION_WHEEL_DOWN, 0, 0.5},
    };
    for (int i = 0; i < COUNT_OF(moves); i++) {
        if (moves[i].action != action)
            continue;
        if (moves[i].columns)
            chart_move(chart, moves[i].columns);
        else
            chart_zoom(chart, moves[i].factor);
        return true;
    }
    return false;
}

static bool act_on_chart(RunScreen *screen, Action action) {
    Chart *chart = &screen->chart;
    if (action == ACTION_DOWN)
        run_screen_focus(screen, false);
    else if (action == ACTION_HOME)
        chart_go_to_start(chart);
    else if (action == ACTION_END || (action == ACTION_BACK && chart->has_cursor))
        chart->has_cursor = false;
    else if (action == ACTION_ZOOM_FIT)
        chart->span = 0;
    else if (action == ACTION_OPEN)
        open_nearest_snapshot(screen);
    else
        return move(chart, action);
    return true;
}

bool run_chart_act(RunScreen *screen, Action action) {
    run_screen_chart(screen);
    if (act_anywhere(screen, action))
        return true;
    if (screen->on_chart)
        return act_on_chart(screen, action);
    bool leaves_list = action == ACTION_UP && screen->list.cursor == 0 && screen->plot.height;
    if (leaves_list)
        run_screen_focus(screen, true);
    return leaves_list;
}

bool run_chart_click(RunScreen *screen, int x, int y) {
    if (!rect_holds(screen->plot, x, y))
        return false;
    chart_go_to_column(run_screen_chart(screen), x - screen->plot.x);
    run_screen_focus(screen, true);
    return true;
}

#include "analysis/values/scan.h"
#include "base/platform.h"
#include "report/run/verdict.h"
#include "source/run/run.h"
#include "ui/live/attachment.h"
#include "ui/live/run_screen.h"
#include "ui/tensor/tensor.h"

enum { PANE_FROM_WIDTH = 190, LIST_FRAME_ROWS = 2, TALLEST_OVERVIEW = 26, LONG_RUN = 2000 };

typedef struct {
    Job job;
    Model *found; /* the fault's tensors */
    Stats stats[LIVE_FAULT_TENSORS];
    bool known[LIVE_FAULT_TENSORS];
} FaultJob;

static bool run_fault(Job *job) {
    FaultJob *fault = (FaultJob *)job;
    fault->found = live_select(job->model, (char *[]){"@fault:*"}, 1, &job->progress, &job->error);
    if (!fault->found)
        return false;
    int count = MIN(model_tensor_count(fault->found), LIVE_FAULT_TENSORS);
    for (int i = 0; i < count; i++)
        fault->known[i] = scan_stats(tensor_array(model_tensor(fault->found, i)), &fault->stats[i],
                                     &job->progress, &job->error);
    return true;
}

static void deliver_fault(Job *job) {
    const FaultJob *fault = (const FaultJob *)job;
    for (int i = 0; i < LIVE_FAULT_TENSORS; i++)
        if (fault->known[i])
            live_modules_describe(((List *)job->owner)->outline, model_tensor(fault->found, i),
                                  &fault->stats[i]);
}

static void fault_done(Job *job) {
    model_release(((FaultJob *)job)->found);
}

static uint64_t hash_fault(const LiveProcess *faulty) {
    return faulty ? hash_string(faulty->status.phase == LIVE_BROKEN, faulty->status.fault.text) : 0;
}

static bool is_broken(const App *app) {
    const LiveProcess *faulty = app->attachment ? attachment_faulty(app) : NULL;
    return faulty && faulty->status.phase == LIVE_BROKEN;
}

/* The chart has a good half, and what a short list leaves; but a break needs the room more. */
static int overview_rows(const App *app, const Outline *outline, int height) {
    if (is_broken(app))
        return height / 3;
    int spare = height > 24 ? 2 : 1; /* for the gap and a warning */
    int unneeded = height - outline->nodes.count - LIST_FRAME_ROWS - spare;
    bool has_ranks = app->attachment && attachment_state(app)->process.world > 1;
    int percent = (height < 36 ? 58 : 50) + (has_ranks ? 15 : 0);
    return MIN(MAX(height * percent / 100, unneeded), TALLEST_OVERVIEW);
}

/* The fault is the first node, and stands in for its tensors if it has none. */
static int first_fault_tensor(Outline *outline) {
    for (int node = 0; node < outline->nodes.items[0].end; node++)
        if (live_modules_fault_tensor(outline, node))
            return node;
    return 0;
}

static void set_rows(RunScreen *run, Outline *outline) {
    const App *app = run->list.screen.app;
    int room = list_room(app) + 1;
    outline_open_to_fit(outline, room - overview_rows(app, outline, room) - LIST_FRAME_ROWS);
    list_set_outline(&run->list, outline);
}

static void rebuild_live(RunScreen *run) {
    static const JobOps ops = {NULL, run_fault, deliver_fault, NULL, fault_done, NULL};
    List *list = &run->list;
    App *app = list->screen.app;
    const LiveProcess *faulty = attachment_faulty(app);
    Outline *outline = live_modules_new(&app->subject, faulty);
    set_rows(run, outline);
    run->fault = hash_fault(faulty);
    job_cancel(&run->describing);
    if (!faulty)
        return;
    if (faulty->rank == live_process(app->subject.model)->rank)
        job_start(job_new(app, sizeof(FaultJob), &ops, list), &run->describing);
    outline_set_open(outline, 0, is_broken(app), false);
    if (is_broken(app)) {
        list_move_to(list, first_fault_tensor(outline));
        list->top = 0;
        run->on_chart = false;
    }
}

static void forget_verdicts(KeptVerdicts *kept) {
    if (kept->page)
        outline_free(&kept->page->outline);
    *kept = (KeptVerdicts){0};
}

static void rebuild(RunScreen *run) {
    forget_verdicts(&run->verdicts);
    if (run->list.screen.app->attachment)
        rebuild_live(run);
    else if (source_has_checkpoints(run->list.screen.app->subject.model))
        set_rows(run, drifting_rows(&run->drifting, &run->list.screen));
    else
        list_set_notice(&run->list, STYLE_PLAIN, "");
    run_log_follow(run->log);
    run_screen_focus(run, run->on_chart);
}

/* Drawing. */

/* They take a pass over all steps, so those of a long run that grows are not renewed each frame. */
static const Page *verdicts_of(KeptVerdicts *kept, const Chart *chart) {
    enum { REST_PER_PASS = 10 };
    const Run *run = chart->run;
    uint64_t basis = hash_int(run->steps.count, run->steps.count ? *vec_last(&run->steps) : 0);
    uint64_t start = platform_now_ms();
    bool is_long = run->steps.count > LONG_RUN;
    if (kept->page && is_long && (basis == kept->basis || start < kept->due))
        return kept->page;
    forget_verdicts(kept);
    kept->page = verdict_brief_new(chart);
    kept->basis = basis;
    kept->due = start + REST_PER_PASS * (platform_now_ms() - start);
    return kept->page;
}

static void draw_overview(RunScreen *run, Rect *area, int rows) {
    const App *app = run->list.screen.app;
    const Chart *chart = run_screen_chart(run);
    const LiveState *state = app->attachment ? attachment_state(app) : NULL;
    RunOverview overview = run_overview_new(chart, state, verdicts_of(&run->verdicts, chart), rows,
                                            run->on_chart || chart->has_cursor);
    Page *page = overview.page;
    int gap = area->height > 24 ? 1 : 0;
    Rect top = rect_take_top(area, page->entries.count + gap);
    rect_take_left(&top, 1);
    screen_draw_page(top, page);
    run->plot = (Rect){0};
    if (overview.plot_top != NONE)
        run->plot = (Rect){top.x + CHART_GUTTER, top.y + overview.plot_top,
                           chart->width - CHART_GUTTER, overview.plot_rows + 2};
}

static void draw_warning(Rect *area, const char *text) {
    if (!*text)
        return;
    Line line = {0};
    line_addf(&line, STYLE_WARNING, " %s", text);
    screen_draw_line(rect_spare_bottom(area, 4), &line);
}

static void draw_live_rows(RunScreen *run, Rect area) {
    App *app = run->list.screen.app;
    const History *history = &attachment_state(app)->history;
    Rect foot = rect_spare_bottom(&area, 4);
    if (attachment_is_outdated(app) && !app->opening)
        draw_warning(&area, ATTACHMENT_OUTDATED);
    draw_warning(&area,
                 *history->left_out.text ? history->left_out.text : run->chart.run->left_out.text);
    draw_warning(&area, history->unread.text);
    live_modules_update(run->list.outline, history);
    list_draw(&run->list.screen, area);
    Line line = {0};
    line_space(&line, 1);
    live_modules_explain(run->list.outline, list_node(&run->list), &line);
    screen_draw_line(foot, &line);
}

static void draw(Screen *screen, Rect area) {
    RunScreen *run = (RunScreen *)screen;
    App *app = screen->app;
    if (app->attachment && run->fault != hash_fault(attachment_faulty(app)) && !app->prompt.ops)
        rebuild(run);
    run_log_drawn(run->log);
    if (run_log_is_loading(run->log))
        return;
    draw_warning(&area, run->log->failure.text);
    draw_warning(&area, run->log->run.left_out.text);
    bool has_rows = run->list.outline && !run->chart_alone;
    int height = area.height;
    draw_overview(run, &area, has_rows ? overview_rows(app, run->list.outline, height) : height);
    run->list.paneless = area.width < PANE_FROM_WIDTH;
    run->list.rows = (Rect){0};
    if (has_rows && app->attachment)
        draw_live_rows(run, area);
    else if (has_rows)
        drifting_draw(&run->drifting, &run->list, &run->chart, area);
    else if (!app->attachment && run->plot.height == 0 && !run->chart.run->steps.count)
        screen_draw_notice(area, STYLE_DIM, "No step has been logged yet.");
}

/* Acting. */

static bool is_loading(const Screen *screen) {
    return run_log_is_loading(((const RunScreen *)screen)->log);
}

static bool act(Screen *screen, Action action) {
    RunScreen *run = (RunScreen *)screen;
    List *list = &run->list;
    if (is_loading(screen))
        return false;
    if (run_chart_act(run, action))
        return true;
    if (action == ACTION_BACK && drifting_stop(&run->drifting, screen->app))
        return true;
    if (run->on_chart)
        return false;
    const char *tensor =
        screen->app->attachment ? live_modules_fault_tensor(list->outline, list_node(list)) : NULL;
    if (action != ACTION_OPEN || !tensor)
        return list_act(screen, action);
    app_push(screen->app, tensor_screen_open(screen->app, tensor, NONE));
    return true;
}

static void click(Screen *screen, int x, int y) {
    RunScreen *run = (RunScreen *)screen;
    if (run_chart_click(run, x, y) || !rect_holds(run->list.rows, x, y))
        return;
    if (run->on_chart)
        run->list.cursor = NONE; /* so that this is no second click on its row */
    run_screen_focus(run, false);
    list_click(screen, x, y);
    run->list.cursor = MAX(run->list.cursor, 0);
}

static bool seek(Screen *screen, Target target) {
    bool found = list_seek(screen, target);
    if (found)
        run_screen_focus((RunScreen *)screen, false);
    return found;
}

static void changed(Screen *screen, Change change) {
    if (change == CHANGE_MODEL)
        rebuild((RunScreen *)screen);
}

static void command(Screen *screen, Text *text) {
    const RunScreen *run = (const RunScreen *)screen;
    if (!run->on_chart) {
        app_add_command(screen->app, screen->app->attachment ? "watch" : "history", text);
        text_add(text, " --modules");
        return;
    }
    app_add_command(screen->app, "history", text);
    command_add_option(text, "--scalar", run->chart.scalar);
    text_add(text, run->chart.logarithmic ? " --log-scale" : "");
}

static void close_screen(Screen *screen) {
    RunScreen *run = (RunScreen *)screen;
    job_cancel(&run->describing);
    drifting_done(&run->drifting);
    forget_verdicts(&run->verdicts);
    run_log_close(run->log);
    free(run->chart.scalar);
    list_close(screen);
}

/* On a process the keys start in the list, where a break and `@` need them. */
Screen *live_screen_open(App *app) {
    static const ScreenOps ops = {.draw = draw,
                                  .act = act,
                                  .click = click,
                                  .changed = changed,
                                  .is_loading = is_loading,
                                  .close = close_screen,
                                  .target = list_target,
                                  .seek = seek,
                                  .name = list_name,
                                  .command = command};
    RunScreen *run = screen_new(app, sizeof *run, &ops, 0);
    run->log = run_log_new(&run->list.screen);
    run->on_chart = !app->attachment;
    rebuild(run);
    return &run->list.screen;
}

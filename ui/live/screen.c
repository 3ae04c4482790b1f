#include "analysis/values/scan.h"
#include "report/run/live.h"
#include "ui/list/list.h"
#include "ui/live/attachment.h"
#include "ui/tensor/tensor.h"

enum { PANE_FROM_WIDTH = 190 };

typedef struct {
    List list;
    uint64_t fault; /* a hash of the one that the rows show */
    Job *describing;
} LiveScreen;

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

/* A third of the rows are for the scalars. */
static int overview_rows(int height) {
    return height / 3;
}

/* The fault is the first node, and stands in for its tensors if it has none. */
static int first_fault_tensor(Outline *outline) {
    for (int node = 0; node < outline->nodes.items[0].end; node++)
        if (live_modules_fault_tensor(outline, node))
            return node;
    return 0;
}

static void rebuild(LiveScreen *live) {
    static const JobOps ops = {NULL, run_fault, deliver_fault, NULL, fault_done, NULL};
    List *list = &live->list;
    App *app = list->screen.app;
    const LiveProcess *faulty = attachment_faulty(app);
    bool broken = faulty && faulty->status.phase == LIVE_BROKEN;
    Outline *outline = live_modules_new(&app->subject, faulty);
    outline_open_to_fit(outline, list_room(app) - overview_rows(list_room(app)));
    list_set_outline(list, outline);
    live->fault = hash_fault(faulty);
    job_cancel(&live->describing);
    if (!faulty)
        return;
    if (faulty->rank == live_process(app->subject.model)->rank)
        job_start(job_new(app, sizeof(FaultJob), &ops, list), &live->describing);
    outline_set_open(outline, 0, broken, false);
    if (broken) {
        list_move_to(list, first_fault_tensor(outline));
        list->top = 0;
    }
}

static void draw_overview(const LiveState *state, Rect *area, int rows) {
    Page *page = live_overview_new(state, area->width - 2, rows);
    int gap = area->height > 12 ? 1 : 0;
    Rect top = rect_take_top(area, page->entries.count + gap);
    rect_take_left(&top, 1);
    for (int row = 0; row < page->entries.count; row++)
        terminal_put(top, row, &page->entries.items[row].line, LOOK_NORMAL);
    outline_free(&page->outline);
}

static void draw_warning(Rect *area, const char *text) {
    if (!*text)
        return;
    Line line = {0};
    line_addf(&line, STYLE_WARNING, " %s", text);
    terminal_put(rect_spare_bottom(area, 4), 0, &line, LOOK_NORMAL);
    line_free(&line);
}

static void draw(Screen *screen, Rect area) {
    LiveScreen *live = (LiveScreen *)screen;
    const LiveState *state = attachment_state(screen->app);
    if (live->fault != hash_fault(attachment_faulty(screen->app)) && !screen->app->prompt.ops)
        rebuild(live);
    draw_overview(state, &area, overview_rows(area.height));
    Rect foot = rect_spare_bottom(&area, 4);
    if (attachment_is_outdated(screen->app) && !screen->app->opening)
        draw_warning(&area, ATTACHMENT_OUTDATED);
    draw_warning(&area, state->history.left_out.text);
    draw_warning(&area, state->history.unread.text);
    live_modules_update(live->list.outline, &state->history);
    live->list.paneless = area.width < PANE_FROM_WIDTH;
    list_draw(screen, area);
    Line line = {0};
    line_space(&line, 1);
    live_modules_explain(live->list.outline, list_node(&live->list), &line);
    terminal_put(foot, 0, &line, LOOK_NORMAL);
    line_free(&line);
}

static bool act(Screen *screen, Action action) {
    List *list = (List *)screen;
    const char *tensor = live_modules_fault_tensor(list->outline, list_node(list));
    if (action != ACTION_OPEN || !tensor)
        return list_act(screen, action);
    app_push(screen->app, tensor_screen_open(screen->app, tensor, NONE));
    return true;
}

static void changed(Screen *screen, Change change) {
    if (change == CHANGE_MODEL)
        rebuild((LiveScreen *)screen);
}

static void command(Screen *screen, Text *text) {
    app_add_command(screen->app, "watch", text);
    text_add(text, " --modules");
}

static void close_screen(Screen *screen) {
    job_cancel(&((LiveScreen *)screen)->describing);
    list_close(screen);
}

Screen *live_screen_open(App *app) {
    static const ScreenOps ops = {LIST_OPS,           .draw = draw,          .act = act,
                                  .changed = changed, .close = close_screen, .seek = list_seek,
                                  .command = command};
    LiveScreen *live = screen_new(app, sizeof *live, &ops, IN(LIST) | IN(OUTLINE) | IN(LIVE));
    rebuild(live);
    return &live->list.screen;
}

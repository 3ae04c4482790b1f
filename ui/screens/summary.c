#include "report/summary/summary.h"
#include "report/describe.h"
#include "report/run/live.h"
#include "report/summary/stats.h"
#include "ui/facts.h"
#include "ui/list/list.h"
#include "ui/live/attachment.h"
#include "ui/screens/summary_rows.h"

typedef struct {
    List list;
    SummaryChoice choice;
    const Model *model; /* that the choice and the columns are of */
    bool with_stats;
    Table *blank;       /* has the columns, which take a pass over the model to choose */
    SummaryRows coming; /* the list keeps its rows until these are complete */
    IntVec tensors;     /* of the rows that it has */
    bool outdated;      /* a live process is yet to be asked for the statistics in view */
    int asked_top, asked_height;
} SummaryScreen;

/* NULL until the first rows are made. */
static Table *table_of(const SummaryScreen *summary) {
    return (Table *)summary->list.outline;
}

static void choose_columns(SummaryScreen *summary) {
    const Subject *subject = &summary->list.screen.app->subject;
    summary->model = subject->model;
    outline_free((Outline *)summary->blank);
    if (summary->with_stats)
        summary->blank = summary_new(subject, stats_columns, STATS_COLUMNS);
    else
        summary->blank = summary_new(subject, NULL, 0);
}

static void start_rows(SummaryScreen *summary) {
    summary_rows_start(&summary->coming, summary_new_like(summary->blank), &summary->choice);
}

static void show_rows(SummaryScreen *summary) {
    SummaryRows *rows = &summary->coming;
    vec_free(&summary->tensors);
    summary->tensors = rows->tensors;
    summary->list.paneless = summary->with_stats;
    list_set_outline(&summary->list, &rows->table->outline);
    rows->tensors = (IntVec){0};
    rows->table = NULL;
    summary_rows_free(rows);
}

static void want_stats(SummaryScreen *summary) {
    App *app = summary->list.screen.app;
    summary->outdated = true;
    if (summary->with_stats && !model_is_live(app->subject.model))
        facts_want_stats(&summary->list.screen, &summary->tensors);
}

static bool step(Screen *screen, int rows) {
    return summary_rows_step(&((SummaryScreen *)screen)->coming, rows);
}

static double fraction(const Screen *screen) {
    return summary_rows_fraction(&((const SummaryScreen *)screen)->coming);
}

static void deliver(Screen *screen) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    list_set_notice(&summary->list, STYLE_PLAIN, NULL);
    summary->list.cursor = 0;
    show_rows(summary);
    want_stats(summary);
}

static const TaskOps making_rows = {step, fraction, deliver, .gives_way = false};

/* For a new choice of rows, or a new order. The cursor goes to the top. */
static void start_over(SummaryScreen *summary, const char *doing) {
    start_rows(summary);
    int rows = summary->coming.end - summary->coming.first;
    task_start(&summary->list.screen, &making_rows, doing, rows);
}

static bool is_making_rows(const SummaryScreen *summary) {
    return summary->list.screen.task.ops == &making_rows;
}

/* Makes the rows at once. The cursor stays on its tensor. */
static void rebuild(SummaryScreen *summary) {
    if (is_making_rows(summary))
        task_cancel(&summary->list.screen);
    start_rows(summary);
    while (!summary_rows_step(&summary->coming, INT32_MAX))
        continue;
    show_rows(summary);
}

static IntVec tensors_in_view(const List *list) {
    IntVec tensors = {0};
    const Outline *outline = list->outline;
    int end = MIN(list->top + list->rows.height, outline->rows.count);
    for (int row = MAX(list->top, 0); row < end; row++)
        vec_push(&tensors, outline->nodes.items[outline->rows.items[row]].ref);
    return tensors;
}

/* Statistics cost a live process time, so it is asked only for the rows in view, unless the order
 * depends on them all. Adds the step that they are from to `line`. */
static void follow_process(SummaryScreen *summary, Line *line) {
    const List *list = &summary->list;
    App *app = list->screen.app;
    const Table *table = table_of(summary);
    IntVec shown = tensors_in_view(list);
    bool moved = list->top != summary->asked_top || list->rows.height != summary->asked_height;
    bool can_ask =
        !facts_scanning(app) && live_answers(attachment_state(app)->process.status.phase);
    if ((summary->outdated || moved) && can_ask) {
        bool all = table->sorted_by != NONE && table->columns[table->sorted_by].number;
        facts_want_stats(&summary->list.screen, all ? &summary->tensors : &shown);
        summary->outdated = false;
        summary->asked_top = list->top;
        summary->asked_height = list->rows.height;
    }
    LiveStamp stamp = LIVE_STAMP_NONE;
    for (int i = 0; i < shown.count; i++)
        live_stamp_merge(&stamp, facts_stamp(app, shown.items[i]));
    live_add_stamp(line, line->width ? "statistics of " : " statistics of ", stamp);
    vec_free(&shown);
}

static void set_filter(Screen *screen, const char *text) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    prompt_keep(&summary->choice.filter, *text ? text : NULL);
    start_over(summary, "filtering");
}

static void clear_filter(Screen *screen) {
    set_filter(screen, "");
}

/* The last edit has set the filter already. */
static bool accept_filter(Screen *screen, const char *text, Error *error) {
    (void)text;
    (void)error;
    ((List *)screen)->cursor = 0;
    return true;
}

static void prompt_filter(SummaryScreen *summary) {
    static const PromptOps ops = {.label = "filter: ",
                                  .example = "words that a row must have; * is a wildcard",
                                  .accept = accept_filter,
                                  .edited = set_filter,
                                  .cancelled = clear_filter};
    const char *filter = summary->choice.filter;
    prompt_open(&summary->list.screen, &ops, filter ? filter : "");
}

static bool go_back(SummaryScreen *summary) {
    App *app = summary->list.screen.app;
    bool refreshing = app->attachment && attachment_is_refreshing(app);
    if (facts_scanning(app) && !refreshing) {
        facts_stop_scan(app);
        app_say(app, STYLE_PLAIN, "scan stopped");
        return true;
    }
    if (summary->choice.filter) {
        clear_filter(&summary->list.screen);
        return true;
    }
    if (summary->choice.module.index != ROOT_MODULE) {
        summary->choice.module = TARGET(MODULE, ROOT_MODULE);
        rebuild(summary);
    }
    return false; /* the explorer goes back to the tree */
}

static void sort(SummaryScreen *summary, const char *title, bool reversed) {
    summary->choice.sort = title;
    summary->choice.reversed = reversed;
    start_over(summary, "sorting");
}

static void sort_by_next_column(SummaryScreen *summary) {
    const Table *table = table_of(summary);
    int next = table->sorted_by + 1;
    sort(summary, next < table->column_count ? table->columns[next].title : NULL, false);
}

static void toggle_stats(SummaryScreen *summary) {
    summary->with_stats = !summary->with_stats;
    facts_stop_scan(summary->list.screen.app);
    choose_columns(summary);
    start_over(summary, "listing");
}

static bool act(Screen *screen, Action action) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    if (action == ACTION_SORT)
        sort_by_next_column(summary);
    else if (action == ACTION_REVERSE)
        sort(summary, summary->choice.sort, !summary->choice.reversed);
    else if (action == ACTION_STATS)
        toggle_stats(summary);
    else if (action == ACTION_FILTER)
        prompt_filter(summary);
    else if (action == ACTION_BACK)
        return go_back(summary);
    else
        return list_act(screen, action);
    return true;
}

/* A click on a title sorts by it, and a second one reverses the order. */
static void click(Screen *screen, int x, int y) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    const Table *table = table_of(summary);
    Rect rows = summary->list.rows;
    bool on_titles = table && y == rows.y - 1;
    int column = on_titles ? table_column_at(table, x - rows.x + summary->list.shift) : NONE;
    if (column == NONE) {
        list_click(screen, x, y);
        return;
    }
    bool reversed = column == table->sorted_by && !summary->choice.reversed;
    sort(summary, table->columns[column].title, reversed);
}

static void add_module_path(const SummaryScreen *summary, Text *path) {
    Target module = summary->choice.module;
    run_add_path(path, summary->list.screen.app->subject.model, ROOT_MODULE, module.index,
                 module.run);
}

static void add_heading(const SummaryScreen *summary, Line *line) {
    Text path = {0};
    add_module_path(summary, &path);
    if (path.length)
        line_add_fact(line, STYLE_BOLD, " %s", path.data);
    text_free(&path);
    if (summary->choice.filter)
        line_add_fact(line, STYLE_ACCENT, "%sfilter: %s", line->width ? "" : " ",
                      summary->choice.filter);
    if (line->width && !is_making_rows(summary))
        line_add_fact(line, STYLE_DIM, "%s", number_counted(summary->tensors.count, "tensor").text);
}

static void draw(Screen *screen, Rect area) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    Line line = {0};
    add_heading(summary, &line);
    bool live = summary->with_stats && screen->app->attachment;
    bool has_heading = line.width || live;
    Rect heading = rect_take_top(&area, has_heading ? 1 : 0);
    list_draw(screen, area);
    if (live)
        follow_process(summary, &line);
    screen_draw_line(heading, &line);
}

static bool seek(Screen *screen, Target target) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    if (target.kind == TARGET_TENSOR)
        target = TARGET(MODULE, model_tensor(screen->app->subject.model, target.index)->module);
    if (target.kind != TARGET_MODULE)
        return false;
    summary->choice.module = target;
    clear_filter(screen);
    return true;
}

/* The module of the same name in a new model, or else its root. */
static Target carry_over(const Model *old, Target module, const Model *model) {
    Text path = {0};
    model_add_path(&path, old, ROOT_MODULE, module.index);
    module.index = model_find_module(model, text_string(&path));
    text_free(&path);
    bool alike =
        module.index != NONE && module.run <= MAX(model_module(model, module.index)->run, 1);
    return alike ? module : TARGET(MODULE, ROOT_MODULE);
}

/* New statistics may change the order. */
static void stats_changed(SummaryScreen *summary) {
    App *app = summary->list.screen.app;
    if (!summary->choice.sort)
        return;
    if (is_making_rows(summary)) {
        if (summary->with_stats)
            start_over(summary, summary->list.screen.task.doing);
        return;
    }
    bool typing_on_live = app->attachment && app->prompt.ops;
    if (summary->with_stats && !typing_on_live)
        rebuild(summary);
    if (!model_is_live(app->subject.model))
        summary->list.cursor = 0;
}

static void changed(Screen *screen, Change change) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    if (change == CHANGE_MODEL) {
        summary->choice.module =
            carry_over(summary->model, summary->choice.module, screen->app->subject.model);
        choose_columns(summary);
        rebuild(summary);
        want_stats(summary);
    } else if (change == CHANGE_VALUES) {
        want_stats(summary);
    } else if (change == CHANGE_STATS) {
        stats_changed(summary);
    }
}

static void command(Screen *screen, Text *text) {
    const SummaryScreen *summary = (const SummaryScreen *)screen;
    const SummaryChoice *choice = &summary->choice;
    app_add_command(screen->app, summary->with_stats ? "stats" : "summary", text);
    command_add_option(text, "--filter", choice->filter);
    if (table_of(summary)->sorted_by != NONE)
        text_addf(text, " --sort %.*s", (int)strcspn(choice->sort, " "), choice->sort);
    if (choice->reversed)
        text_add(text, " --reverse");
    Text path = {0};
    add_module_path(summary, &path);
    if (path.length)
        command_add_name(text, path.data);
    text_free(&path);
}

static void close_screen(Screen *screen) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    free(summary->choice.filter);
    outline_free((Outline *)summary->blank);
    summary_rows_free(&summary->coming);
    vec_free(&summary->tensors);
    list_close(screen);
}

Screen *summary_screen_open(App *app) {
    static const ScreenOps ops = {.draw = draw,
                                  .act = act,
                                  .click = click,
                                  .changed = changed,
                                  .close = close_screen,
                                  .target = list_target,
                                  .seek = seek,
                                  .name = list_name,
                                  .command = command};
    SummaryScreen *summary =
        screen_new(app, sizeof *summary, &ops, IN(LIST) | IN(SORTED) | IN(SUMMARY));
    summary->choice.module = TARGET(MODULE, ROOT_MODULE);
    choose_columns(summary);
    start_over(summary, "listing");
    return &summary->list.screen;
}

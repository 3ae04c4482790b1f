#include "report/summary/summary.h"
#include "lines/search.h"
#include "report/describe.h"
#include "report/run/live.h"
#include "report/summary/stats.h"
#include "ui/facts.h"
#include "ui/list/list.h"
#include "ui/live/attachment.h"

typedef struct {
    List list;
    Target module;    /* whose tensors these are; the root by default */
    char *filter;     /* or NULL */
    const char *sort; /* a column's title, or NULL */
    bool reversed, with_stats;
    IntVec tensors;
    bool outdated; /* a live process is yet to be asked for the statistics in view */
    int asked_top, asked_height;
} SummaryScreen;

static Table *table_of(const SummaryScreen *summary) {
    return (Table *)summary->list.outline;
}

static void choose_tensors(SummaryScreen *summary) {
    const Model *model = summary->list.screen.app->subject.model;
    int first, end;
    run_range(model, summary->module.index, summary->module.run, &first, &end);
    summary->tensors.count = 0;
    for (int at = first; at < end; at++)
        if (model_tensor(model, model->order[at])->piece_of == NONE)
            vec_push(&summary->tensors, model->order[at]);
    if (summary->filter)
        tensors_filter(model, summary->filter, &summary->tensors);
}

static void rebuild(SummaryScreen *summary) {
    App *app = summary->list.screen.app;
    Table *table = summary_new(&app->subject, summary->with_stats ? stats_columns : NULL,
                               summary->with_stats ? STATS_COLUMNS : 0);
    int column = NONE;
    for (int i = 0; i < table->column_count; i++)
        column = text_equal(table->columns[i].title, summary->sort) ? i : column;
    choose_tensors(summary);
    summary_set_tensors(table, &summary->tensors, column, summary->reversed);
    summary->list.paneless = summary->with_stats;
    list_set_outline(&summary->list, &table->outline);
}

static void want_stats(SummaryScreen *summary) {
    App *app = summary->list.screen.app;
    summary->outdated = true;
    if (summary->with_stats && !model_is_live(app->subject.model))
        facts_want_stats(app, &summary->tensors);
}

static IntVec tensors_in_view(const List *list) {
    IntVec tensors = {0};
    const Outline *outline = list->outline;
    for (int row = MAX(list->top, 0); row < MIN(list->top + list->rows.height, outline->rows.count);
         row++)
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
    if ((summary->outdated || moved) && !facts_scanning(app) &&
        live_answers(attachment_state(app)->process.status.phase)) {
        bool all = table->sorted_by != NONE && table->columns[table->sorted_by].number;
        facts_want_stats(app, all ? &summary->tensors : &shown);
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

/* For a new choice of rows, or a new order: the top is then what matters. */
static void start_over(SummaryScreen *summary) {
    list_set_notice(&summary->list, STYLE_PLAIN, NULL);
    summary->list.cursor = 0;
    rebuild(summary);
    want_stats(summary);
}

static bool set_filter(Screen *screen, const char *text, Error *error) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    (void)error;
    prompt_keep(&summary->filter, *text ? text : NULL);
    start_over(summary);
    return true;
}

static void clear_filter(Screen *screen) {
    set_filter(screen, "", NULL);
}

static bool go_back(SummaryScreen *summary) {
    App *app = summary->list.screen.app;
    if (facts_scanning(app) && !(app->attachment && attachment_is_refreshing(app))) {
        facts_stop_scan(app);
        app_say(app, STYLE_PLAIN, "scan stopped");
    } else if (summary->filter) {
        clear_filter(&summary->list.screen);
    } else if (summary->module.index != ROOT_MODULE) {
        summary->module = TARGET(MODULE, ROOT_MODULE);
        rebuild(summary);
        return false; /* and back to the tree */
    } else {
        return false;
    }
    return true;
}

static bool act(Screen *screen, Action action) {
    static const PromptOps filter = {.label = "filter: ",
                                     .example = "words that a row must have; * is a wildcard",
                                     .accept = set_filter,
                                     .edited = set_filter,
                                     .cancelled = clear_filter};
    SummaryScreen *summary = (SummaryScreen *)screen;
    const Table *table = table_of(summary);
    if (action == ACTION_SORT) {
        int next = table->sorted_by + 1;
        summary->sort = next < table->column_count ? table->columns[next].title : NULL;
        summary->reversed = false;
    } else if (action == ACTION_REVERSE) {
        summary->reversed = !summary->reversed;
    } else if (action == ACTION_STATS) {
        summary->with_stats = !summary->with_stats;
        facts_stop_scan(screen->app);
    } else if (action == ACTION_FILTER) {
        prompt_open(screen, &filter, summary->filter ? summary->filter : "");
        return true;
    } else {
        return action == ACTION_BACK ? go_back(summary) : list_act(screen, action);
    }
    start_over(summary);
    return true;
}

/* A click on a title sorts by it. */
static void click(Screen *screen, int x, int y) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    Rect rows = summary->list.rows;
    int column = y == rows.y - 1
                     ? table_column_at(table_of(summary), x - rows.x + summary->list.shift)
                     : NONE;
    if (column == NONE) {
        list_click(screen, x, y);
        return;
    }
    summary->reversed = column == table_of(summary)->sorted_by && !summary->reversed;
    summary->sort = table_of(summary)->columns[column].title;
    start_over(summary);
}

static void draw(Screen *screen, Rect area) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    Line line = {0};
    Text path = {0};
    run_add_path(&path, screen->app->subject.model, ROOT_MODULE, summary->module.index,
                 summary->module.run);
    if (path.length)
        line_add_fact(&line, STYLE_BOLD, " %s", path.data);
    if (summary->filter)
        line_add_fact(&line, STYLE_ACCENT, "%sfilter: %s", line.width ? "" : " ", summary->filter);
    if (line.width)
        line_add_fact(&line, STYLE_DIM, "%s",
                      number_counted(summary->tensors.count, "tensor").text);
    bool live = summary->with_stats && screen->app->attachment;
    Rect heading = rect_take_top(&area, line.width || live);
    list_draw(screen, area);
    if (live)
        follow_process(summary, &line);
    terminal_put(heading, 0, &line, LOOK_NORMAL);
    text_free(&path);
    line_free(&line);
}

static bool seek(Screen *screen, Target target) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    if (target.kind == TARGET_TENSOR)
        target = TARGET(MODULE, model_tensor(screen->app->subject.model, target.index)->module);
    if (target.kind != TARGET_MODULE)
        return false;
    summary->module = target;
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

static void changed(Screen *screen, Change change) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    App *app = screen->app;
    bool reordered = change == CHANGE_STATS && summary->with_stats && summary->sort;
    if (change == CHANGE_MODEL)
        summary->module = carry_over(summary->list.model, summary->module, app->subject.model);
    if (change == CHANGE_MODEL || (reordered && !(app->attachment && app->prompt.ops)))
        rebuild(summary);
    if (change == CHANGE_STATS && summary->sort && !model_is_live(app->subject.model))
        summary->list.cursor = 0;
    if (change == CHANGE_MODEL || change == CHANGE_VALUES)
        want_stats(summary);
}

static void command(Screen *screen, Text *text) {
    SummaryScreen *summary = (SummaryScreen *)screen;
    const Model *model = screen->app->subject.model;
    app_add_command(screen->app, summary->with_stats ? "stats" : "summary", text);
    if (summary->filter) {
        text_add(text, " --filter ");
        text_add_shell_word(text, summary->filter);
    }
    if (table_of(summary)->sorted_by != NONE)
        text_addf(text, " --sort %.*s", (int)strcspn(summary->sort, " "), summary->sort);
    text_add(text, summary->reversed ? " --reverse" : "");
    Text path = {0};
    run_add_path(&path, model, ROOT_MODULE, summary->module.index, summary->module.run);
    if (path.length)
        command_add_name(text, path.data);
    text_free(&path);
}

static void close_screen(Screen *screen) {
    free(((SummaryScreen *)screen)->filter);
    vec_free(&((SummaryScreen *)screen)->tensors);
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
    summary->module = TARGET(MODULE, ROOT_MODULE);
    rebuild(summary);
    return &summary->list.screen;
}

/* What surrounds every screen: the title, the tabs, the state of work, and the footer. */
#include "base/number.h"
#include "report/describe.h"
#include "report/run/live.h"
#include "ui/app.h"
#include "ui/live/attachment.h"
#include "ui/snapshots.h"

enum { BADGE_COLUMNS = 24 }; /* beside the tabs of a screen that has its own */

enum { ROOMY_COLUMNS = 90 }; /* in fewer, the tabs close up for the badge of a process */

static Tabs tabs_of(const App *app, const char **names) {
    static const char *const titles[TAB_COUNT] = {"Tree", "Summary", "Graph", "Plan", "Health",
                                                  "Info", "Diff",    "Live",  "Map"};
    for (int tab = 0; tab < TAB_COUNT; tab++)
        names[tab] = app_has_tab(app, tab) ? titles[tab] : NULL;
    if (names[TAB_LIVE] && !app->attachment)
        names[TAB_LIVE] = "Run";
    int current = app->stack.count ? NONE : (int)app->tab;
    return (Tabs){.names = names,
                  .count = TAB_COUNT,
                  .current = current,
                  .numbered = true,
                  .is_tight = app->attachment && app->size.width < ROOMY_COLUMNS};
}

int app_tab_at(const App *app, int x, int y) {
    const char *names[TAB_COUNT];
    Tabs all = tabs_of(app, names);
    return y == 1 ? tabs_at(&all, app->size, x) : NONE;
}

static void draw_title(const App *app, Rect row) {
    const Model *model = app->subject.model;
    const Module *root = model_module(model, ROOT_MODULE);
    Line line = {0};
    Line facts = {0};
    if (model_is_live(model) && live_process(model)->world > 1)
        line_addf(&line, STYLE_ACCENT, " rank %d of %d ", live_process(model)->rank,
                  live_process(model)->world);
    line_space(&line, 1);
    bool is_of_process = model_is_live(model) || model_is_saved(model);
    bool named = !is_of_process || !text_equal(root->label, root->type);
    int name_width = MIN(text_columns(root->label), row.width / 2);
    int room = row.width - line.width - 2 - name_width;
    if (app->variant) /* chosen in the picker, so nothing else says which it is */
        line_addf(&facts, STYLE_DTYPE, "%s  ", app->variant);
    Line described = {0};
    describe_model(&described, model, named ? room - facts.width : INT32_MAX);
    line_add_line(&facts, &described);
    line_free(&described);
    if (named) {
        line_add_tail(&line, STYLE_BOLD, root->label,
                      MAX(row.width - line.width - facts.width - 2, row.width / 4));
        line_space(&line, 2);
    }
    line_add_line(&line, &facts);
    screen_draw_line(row, &line);
    line_free(&facts);
}

/* Takes the line's columns off the right of the row, and frees the line. */
static void put_right(Rect *row, Line *line) {
    line_space(line, line->width ? 1 : 0);
    screen_draw_line(rect_take_right(row, line->width), line);
}

static void add_work(Line *line, const App *app, const Screen *screen) {
    if (screen && screen->task.ops) {
        line_addf(line, STYLE_ACCENT, " %s %.0f%%", screen->task.doing,
                  100 * screen->task.ops->fraction(screen));
        return;
    }
    const Model *model = app->subject.model;
    const Job *job = jobs_slowest(app);
    bool refreshing = app->attachment && attachment_is_refreshing(app);
    if (job && !refreshing) {
        line_addf(line, STYLE_ACCENT, " %s", job->ops->doing);
        if (job->progress.total)
            line_addf(line, STYLE_ACCENT, " %.0f%%", 100 * progress_fraction(&job->progress));
    } else if (model && model->problems.count) {
        line_addf(line, STYLE_ERROR, " %s", number_counted(model->problems.count, "problem").text);
    }
}

/* Every tab has figures of the model, so each has their doubts: beside the tabs if they fit. */
static void draw_doubts(const App *app, Rect *title, Rect *room) {
    Line doubts = {0};
    describe_doubts_briefly(&doubts, &app->subject.model->doubts);
    bool beside_tabs = doubts.width + 1 < room->width && !app->attachment;
    bool needs_gap =
        !beside_tabs && doubts.width && (app->attachment || app->subject.model->snapshots.count);
    put_right(beside_tabs ? room : title, &doubts);
    rect_take_right(title, needs_gap ? 2 : 0);
}

/* `room` is what the tabs leave. A live process has the first claim to it. */
static void draw_status(const App *app, const Screen *screen, Rect *title, Rect *room) {
    if (app->attachment) {
        Line badge = {0};
        live_add_badge(&badge, &attachment_state(app)->process.status, room->width - 2);
        put_right(room, &badge);
    }
    Line work = {0};
    add_work(&work, app, screen);
    bool beside_tabs = work.width < room->width && !app->attachment;
    put_right(beside_tabs ? room : title, &work);
}

/* At the end of the title, where a screen with its own heading has room for it too. */
static void draw_downloaded(Rect *title) {
    Line total = {0};
    downloads_add_total(&total);
    put_right(title, &total);
}

static void draw_step(const App *app, Rect *title) {
    Line step = {0};
    if (app->subject.model)
        snapshots_add_place(&step, app->subject.model);
    put_right(title, &step);
}

static void draw_footer(App *app, Screen *screen, Rect row) {
    Line line = {0};
    if (jobs_are_running(app) && downloads_add_delay(&line)) {
        keys_add_hint(&line, "Esc", "stop");
    } else if (app->downloads.asking && app->downloads.asking != app->pane) {
        downloads_add_footer(app, &line, row.width);
    } else if (app->typed_ahead.count && jobs_slowest(app) && screen) {
        line_addf(&line, STYLE_DIM, "waiting with %s",
                  number_counted(app->typed_ahead.count, "key").text);
        keys_add_hint(&line, "Esc", "stop");
    } else if (screen && screen->ops->footer) {
        screen->ops->footer(screen, &line, row.width);
    } else {
        if (app->stack.count || app->came_from.count)
            keys_add_hint(&line, "Esc", "back");
        else if (app->has_start_screen)
            keys_add_hint(&line, "Ctrl-O", "models");
        keys_add_hints(&line, app_scopes(app, screen), row.width);
    }
    screen_draw_line(row, &line);
}

static void draw_opening(const char *source, Rect area) {
    Text text = {0};
    text_add_source(&text, source);
    if (text_starts(source, "live:"))
        text_add(&text, "\nWaiting for the process and its model.");
    else if (source_is_remote(source))
        text_add(&text, "\nDownloading its headers. Esc stops.");
    screen_draw_notice(area, STYLE_DIM, text.data);
    text_free(&text);
}

/* A screen's own heading gives way to the status. */
static void draw_heading(const App *app, Screen *screen, Rect title, Rect tabs) {
    if (screen && screen->ops->heading) {
        Rect room = rect_take_right(&tabs, BADGE_COLUMNS);
        draw_status(app, screen, &title, &room);
        tabs.width += room.width;
        screen->ops->heading(screen, title, tabs);
        return;
    }
    if (app->subject.model) {
        const char *names[TAB_COUNT];
        Tabs all = tabs_of(app, names);
        rect_take_left(&tabs, tabs_draw(&all, tabs));
        draw_doubts(app, &title, &tabs);
        draw_title(app, title);
    }
    draw_status(app, screen, &title, &tabs);
}

void app_draw(App *app) {
    app->size = terminal_begin();
    Rect body = app->size;
    Screen *screen = app_screen(app);
    Rect title = rect_take_top(&body, 1);
    Rect tabs = rect_take_top(&body, 1);
    Rect footer = rect_take_bottom(&body, 1);
    rect_take_left(&footer, 1);
    draw_downloaded(&title);
    draw_step(app, &title);
    app->downloads.asking = NULL;
    if (screen) {
        downloads_ask(app, screen);
        screen->ops->draw(screen, body);
    } else if (jobs_slowest(app) && app->source) {
        draw_opening(app->source, body);
    }
    draw_heading(app, screen, title, tabs);
    int cursor = NONE;
    if (app->prompt.ops)
        cursor = prompt_draw(&app->prompt, footer, body);
    else if (app->message.width)
        screen_draw_message(app->size, app->message.spans.items[0].style, app->message.text.data);
    else
        draw_footer(app, screen, footer);
    if (cursor == NONE && screen && screen->caret)
        terminal_show(screen->caret, tabs.y);
    else
        terminal_show(cursor, footer.y);
    if (app->attachment)
        attachment_drawn(app);
}

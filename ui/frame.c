/* What surrounds every screen, and the keys that no screen takes. */
#include "base/number.h"
#include "report/describe.h"
#include "report/live.h"
#include "ui/app.h"
#include "ui/attachment.h"

enum { BADGE_COLUMNS = 24 }; /* beside the tabs of a screen that has its own */

static Tabs tabs_of(const App *app, const char **names) {
    static const char *const titles[TAB_COUNT] = {"Tree",   "Summary", "Graph", "Plan",
                                                  "Health", "Info",    "Diff",  "Live"};
    for (int tab = 0; tab < TAB_COUNT; tab++)
        names[tab] = app_has_tab(app, tab) ? titles[tab] : NULL;
    return (Tabs){names, TAB_COUNT, app->stack.count ? NONE : (int)app->tab, true};
}

static unsigned scopes_of(const App *app, const Screen *screen) {
    return (screen ? screen->scopes : 0) | (app->attachment ? IN(PROCESS) : 0);
}

static void draw_title(const App *app, Rect row) {
    const Model *model = app->subject.model;
    const Module *root = &model->modules.items[ROOT_MODULE];
    Line line = {0}, facts = {0};
    describe_model(&facts, model);
    if (model->origin && live_process(model)->world > 1)
        line_addf(&line, STYLE_ACCENT, " rank %d of %d ", live_process(model)->rank,
                  live_process(model)->world);
    line_space(&line, 1);
    if (!model->origin || !text_equal(root->label, root->type)) {
        line_add_tail(&line, STYLE_BOLD, root->label,
                      MAX(row.width - line.width - facts.width - 2, row.width / 4));
        line_space(&line, 2);
    }
    line_add_line(&line, &facts);
    terminal_put(row, 0, &line, LOOK_NORMAL);
    line_free(&facts);
    line_free(&line);
}

/* Takes the line's columns off the right of the row, and frees the line. */
static void put_right(Rect *row, Line *line) {
    line_space(line, line->width ? 1 : 0);
    terminal_put(rect_take_right(row, line->width), 0, line, LOOK_NORMAL);
    line_free(line);
}

/* `room` is what the tabs leave. A live process has the first claim to it. */
static void draw_status(const App *app, Rect title, Rect room) {
    Line line = {0};
    const Job *job = jobs_slowest(app);
    if (app->attachment) {
        live_add_badge(&line, &attachment_state(app)->process.status, room.width - 1);
        put_right(&room, &line);
        job = attachment_is_refreshing(app) ? NULL : job;
    }
    Line work = {0};
    if (job) {
        line_addf(&work, STYLE_ACCENT, " %s", job->ops->doing);
        if (job->progress.total)
            line_addf(&work, STYLE_ACCENT, " %.0f%%", 100 * progress_fraction(&job->progress));
    } else if (app->subject.model && app->subject.model->problems.count) {
        line_addf(&work, STYLE_ERROR, " %s",
                  number_counted(app->subject.model->problems.count, "problem").text);
    }
    put_right(work.width < room.width && !app->attachment ? &room : &title, &work);
}

static void draw_footer(App *app, Screen *screen, Rect row) {
    Line line = {0};
    if (screen && screen->ops->footer)
        screen->ops->footer(screen, &line, row.width);
    else
        keys_add_hints(&line, scopes_of(app, screen), row.width);
    terminal_put(row, 0, &line, LOOK_NORMAL);
    line_free(&line);
}

/* A message that does not fit the footer takes the rows above it too. */
static void draw_message(const App *app, Rect area) {
    Page *page = page_new(NULL);
    page_add_wrapped(page, app->message.spans.items[0].style, app->message.text.data,
                     area.width - 2);
    Rect rows = rect_take_bottom(&area, MIN(page->entries.count, 4));
    for (int i = 0; i < rows.height; i++) {
        Line line = {0};
        line_space(&line, 1);
        line_add_line(&line, &page->entries.items[i].line);
        line_fit(&line, rows.width);
        terminal_put(rows, i, &line, LOOK_NORMAL);
        line_free(&line);
    }
    outline_free(&page->outline);
}

void app_draw(App *app) {
    Rect body = app->size = terminal_begin();
    Screen *screen = app_screen(app);
    Rect title = rect_take_top(&body, 1), tabs = rect_take_top(&body, 1);
    Rect footer = rect_take_bottom(&body, 1);
    rect_take_left(&footer, 1);
    if (screen && screen->ops->heading) {
        screen->ops->heading(screen, title, tabs);
        tabs = rect_take_right(&tabs, BADGE_COLUMNS);
    } else if (app->subject.model) {
        const char *names[TAB_COUNT];
        Tabs all = tabs_of(app, names);
        draw_title(app, title);
        rect_take_left(&tabs, tabs_draw(&all, tabs));
    }
    if (screen)
        screen->ops->draw(screen, body);
    else if (jobs_slowest(app))
        screen_draw_notice(body, STYLE_DIM, app->source ? app->source : "");
    draw_status(app, title, tabs);
    int cursor = app->prompt.ops ? prompt_draw(&app->prompt, footer) : NONE;
    if (!app->prompt.ops && app->message.width)
        draw_message(app, app->size);
    else if (!app->prompt.ops)
        draw_footer(app, screen, footer);
    terminal_show(cursor, footer.y);
    if (app->attachment)
        attachment_drawn(app);
}

static void copy(App *app, Screen *screen, void (*make)(Screen *, Text *)) {
    Text text = {0};
    if (make)
        make(screen, &text);
    if (text.length)
        terminal_copy(text.data);
    app_say(app, text.length ? STYLE_PLAIN : STYLE_DIM,
            text.length ? "copied: %s" : "nothing to copy%s", text_string(&text));
    text_free(&text);
}

static bool accept_other(Screen *screen, const char *text, Error *error) {
    App *app = screen->app;
    if (!*text)
        return fail(error, "name a file or folder");
    free(app->other);
    app->other = mem_string(text);
    app_show_tab(app, TAB_DIFF);
    if (app->tabs[TAB_DIFF])
        app->tabs[TAB_DIFF]->ops->close(app->tabs[TAB_DIFF]);
    app->tabs[TAB_DIFF] = NULL;
    return true;
}

static void step_tab(App *app, int direction) {
    int tab = app->tab;
    do
        tab = (tab + direction + TAB_COUNT) % TAB_COUNT;
    while (!app_has_tab(app, tab));
    app_show_tab(app, tab);
}

static void go_back(App *app) {
    if (app->stack.count)
        app_pop(app);
    else if (app->came_from.count)
        app->tab = app->came_from.items[--app->came_from.count];
}

static void act(App *app, Screen *screen, Action action, const char *key) {
    static const PromptOps compare = {.label = "compare with: ",
                                      .example = "a file, a folder or live:PID",
                                      .accept = accept_other};
    if (app->attachment && attachment_act(app, action))
        return;
    if (action == ACTION_TAB)
        app_show_tab(app, key[0] - '1');
    else if (action == ACTION_NEXT_VIEW || action == ACTION_PREVIOUS_VIEW)
        step_tab(app, action == ACTION_NEXT_VIEW ? 1 : -1);
    else if (action == ACTION_BACK)
        go_back(app);
    else if (action == ACTION_HELP)
        app_push(app, help_screen_open(app, scopes_of(app, screen)));
    else if (action == ACTION_COPY_NAME || action == ACTION_COPY_COMMAND)
        copy(app, screen, action == ACTION_COPY_NAME ? screen->ops->name : screen->ops->command);
    else if (action == ACTION_COMPARE)
        prompt_open(screen, &compare, app->other ? app->other : "");
    else if (action == ACTION_RELOAD)
        app_open(app, app->source);
}

static void click(App *app, Screen *screen, int x, int y) {
    const char *names[TAB_COUNT];
    Tabs all = tabs_of(app, names);
    int tab = y == 1 && !screen->ops->heading ? tabs_at(&all, app->size, x) : NONE;
    if (tab != NONE)
        app_show_tab(app, tab);
    else if (screen->ops->click)
        screen->ops->click(screen, x, y);
}

void app_input(App *app, const Input *input) {
    Screen *screen = app_screen(app);
    Action action = keys_action(scopes_of(app, screen), input->key);
    line_clear(&app->message);
    app->dirty = true;
    if (app->prompt.ops)
        prompt_input(&app->prompt, input);
    else if (action == ACTION_QUIT)
        app_quit(app);
    else if (action == ACTION_REPAINT)
        terminal_repaint();
    else if (screen && !*input->key)
        click(app, screen, input->x, input->y);
    else if (screen && action && !(screen->ops->act && screen->ops->act(screen, action)) &&
             app->subject.model)
        act(app, screen, action, input->key);
}

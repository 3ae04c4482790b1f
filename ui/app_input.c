/* Hands each key to the prompt or the screen in front, and acts on those that neither takes. */
#include "ui/app.h"
#include "ui/live/attachment.h"

unsigned app_scopes(const App *app, const Screen *screen) {
    return (screen ? screen->scopes : 0) | (app->attachment ? IN(PROCESS) : 0);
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
    prompt_keep(&app->other, text);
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
                                      .example = "a file, a folder or live:PID; Tab completes",
                                      .takes_path = true,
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
        app_push(app, help_screen_open(app, app_scopes(app, screen)));
    else if (action == ACTION_COPY_NAME || action == ACTION_COPY_COMMAND)
        copy(app, screen, action == ACTION_COPY_NAME ? screen->ops->name : screen->ops->command);
    else if (action == ACTION_COMPARE)
        prompt_open(screen, &compare, app->other ? app->other : "");
    else if (action == ACTION_RELOAD)
        app_open(app, app->source);
}

static void click(App *app, Screen *screen, int x, int y) {
    int tab = screen->ops->heading ? NONE : app_tab_at(app, x, y);
    if (tab != NONE)
        app_show_tab(app, tab);
    else if (screen->ops->click)
        screen->ops->click(screen, x, y);
}

void app_input(App *app, const Input *input) {
    Screen *screen = app_screen(app);
    Action action = keys_action(app_scopes(app, screen), input->key);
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

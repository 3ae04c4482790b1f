/* Hands each key to the prompt or the screen in front, and acts on those that neither takes. */
#include "base/unicode.h"
#include "io/remote/traffic.h"
#include "live/live.h"
#include "source/run/state.h"
#include "ui/app.h"
#include "ui/live/attachment.h"
#include "ui/snapshots.h"

unsigned app_scopes(const App *app, const Screen *screen) {
    unsigned scopes = screen ? screen->scopes : 0;
    if (app->attachment)
        scopes |= IN(PROCESS);
    if (app->attachment && attachment_is_ggml(app))
        scopes |= IN(GGML);
    if (app->attachment && live_why_no_ops(app->subject.model))
        scopes |= IN(JAX);
    if (app->subject.model && model_is_saved(app->subject.model))
        scopes |= IN(SAVED);
    if (app->subject.model && state_is_offered(app->subject.model))
        scopes |= IN(OPTIMIZER);
    if (traffic_is_possible())
        scopes |= IN(REMOTE);
    return scopes;
}

static void copy(App *app, Screen *screen, void (*make)(Screen *, Text *)) {
    Text text = {0};
    if (make)
        make(screen, &text);
    if (text.length) {
        Text harmless = {0}; /* pasted into a shell, a control character is a key */
        unicode_append_without_controls(&harmless, text.data);
        terminal_copy(harmless.data);
        app_say(app, STYLE_PLAIN, "copied: %s", text.data);
        text_free(&harmless);
    } else {
        app_say(app, STYLE_DIM, "nothing to copy");
    }
    text_free(&text);
}

static bool accept_other(Screen *screen, const char *text, Error *error) {
    App *app = screen->app;
    if (!*text)
        return fail(error, "name a file or folder");
    Text shown = {0};
    text_add_source(&shown, app->other ? app->other : "");
    bool is_as_offered = text_equal(text, text_string(&shown)); /* then it keeps its secrets */
    text_free(&shown);
    app_compare(app, is_as_offered ? app->other : text, NULL);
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

static void prompt_for_other(Screen *screen) {
    static const PromptOps compare = {.label = "compare with: ",
                                      .example = "a path, a URL or live:PID; Tab completes",
                                      .takes_path = true,
                                      .accept = accept_other};
    Text shown = {0};
    text_add_source(&shown, screen->app->other ? screen->app->other : "");
    prompt_open(screen, &compare, text_string(&shown));
    text_free(&shown);
}

static bool act(App *app, Screen *screen, Action action, const char *key) {
    if (app->attachment && attachment_act(app, action))
        return true;
    if (action == ACTION_TAB)
        app_show_tab(app, key[0] - '1');
    else if (action == ACTION_NEXT_VIEW)
        step_tab(app, 1);
    else if (action == ACTION_PREVIOUS_VIEW)
        step_tab(app, -1);
    else if (action == ACTION_BACK)
        go_back(app);
    else if (action == ACTION_HELP)
        app_push(app, help_screen_open(app, app_scopes(app, screen)));
    else if (action == ACTION_COPY_NAME)
        copy(app, screen, screen->ops->name);
    else if (action == ACTION_COPY_COMMAND)
        copy(app, screen, screen->ops->command);
    else if (action == ACTION_COMPARE)
        prompt_for_other(screen);
    else if (action == ACTION_RELOAD)
        app_open(app, app->source);
    else if (action == ACTION_PREVIOUS_SNAPSHOT || action == ACTION_NEXT_SNAPSHOT)
        snapshots_move(app, action == ACTION_NEXT_SNAPSHOT ? 1 : -1);
    else if (action == ACTION_EXTRA)
        extra_prompt_open(app);
    else if (action == ACTION_BROWSE)
        app_browse(app);
    else if (action == ACTION_RECORD)
        app_record(app);
    else
        return false;
    return true;
}

static void click(App *app, Screen *screen, int x, int y) {
    int tab = screen->ops->heading ? NONE : app_tab_at(app, x, y);
    if (tab != NONE)
        app_show_tab(app, tab);
    else if (screen->ops->click)
        screen->ops->click(screen, x, y);
}

/* Keys do not wait for a screen that itself waits for an answer. */
static bool is_loading(const Screen *screen) {
    return screen->ops->is_loading && screen->ops->is_loading(screen) &&
           !jobs_first_held(screen->app, screen);
}

static const char NOTHING_TO_USE[] = "there is nothing here to use this on";

/* False if the screen cannot take the key until it has loaded. */
static bool handle_action(App *app, Screen *screen, Action action, const char *key) {
    bool is_escape = text_equal(key, "Esc");
    if (is_escape && !app->stack.count && app_stop_recording(app))
        return true;
    if (is_escape && jobs_slowest(app) && app_stop_opening(app))
        return true;
    if (screen->ops->act && screen->ops->act(screen, action))
        return true;
    if (app->attachment && attachment_delays(app, action))
        return false;
    if (app->subject.model && act(app, screen, action, key))
        return true;
    if (is_loading(screen))
        return false;
    if (action_asks_for_text(action))
        prompt_refuse(screen, NOTHING_TO_USE);
    return true;
}

/* The keys before it may have led away from the question. */
static void agree_to_download(App *app) {
    app_draw(app);
    downloads_agree(app);
}

static bool handle(App *app, const Input *input) {
    bool is_click = !*input->key;
    if (is_click && app->dirty)
        app_draw(app); /* the keys before it may have moved what it points at */
    Screen *screen = app_screen(app);
    Action action = keys_action(app_scopes(app, screen), input->key);
    line_clear(&app->message);
    app->dirty = true;
    if (app->prompt.ops)
        prompt_input(&app->prompt, input);
    else if (screen->ops->take)
        return screen->ops->take(screen, input);
    else if (action == ACTION_QUIT)
        app_quit(app);
    else if (action == ACTION_REPAINT)
        terminal_repaint();
    else if (action == ACTION_DOWNLOAD)
        agree_to_download(app);
    else if (is_click)
        click(app, screen, input->x, input->y);
    else if (action != ACTION_NONE)
        return handle_action(app, screen, action, input->key);
    else if (keys_action(IN(LIST), input->key) == ACTION_SEARCH) /* it is tried everywhere */
        prompt_refuse(screen, NOTHING_TO_USE);
    return true;
}

/* Keys that edit a prompt never wait: they start its task anew. */
static bool is_busy(const App *app, const Screen *screen) {
    return screen->task.ops && !app->prompt.ops;
}

/* Returns true if that is all that the key does. */
static bool interrupt_task(Screen *screen, const Input *input, Action action) {
    bool unbound = *input->key && action == ACTION_NONE;
    if (!screen->task.ops->gives_way || unbound || action == ACTION_REPAINT)
        return false;
    if (action == ACTION_BACK)
        app_say(screen->app, STYLE_PLAIN, "stopped %s", screen->task.doing);
    task_cancel(screen);
    return action == ACTION_BACK;
}

static bool text_is_waiting(const App *app, const Screen *screen) {
    for (int i = 0; i < app->typed_ahead.count; i++)
        if (action_asks_for_text(
                keys_action(app_scopes(app, screen), app->typed_ahead.items[i].key)))
            return true;
    return false;
}

/* Whether this key shows that the user no longer wants those that wait for a slow screen. */
static bool gives_up_waiting(const App *app, const Screen *screen, const Input *input) {
    if (!is_loading(screen) || !jobs_slowest(app))
        return false;
    if (text_equal(input->key, "Esc"))
        return true;
    if (screen->ops->take) /* there, the others are text */
        return false;
    Action action = keys_action(app_scopes(app, screen), input->key);
    return action != ACTION_NONE && action_leaves(action) && !text_is_waiting(app, screen);
}

/* A local source opens soon, and an Esc among keys that are typed ahead is meant for it. */
static bool is_tired_of_opening(const App *app) {
    return jobs_slowest(app) && (!app->typed_ahead.count || traffic_is_possible());
}

void app_input(App *app, const Input *input) {
    Screen *screen = app_screen(app);
    if (!screen && !app->typed_ahead.count && text_equal(input->key, "q")) {
        app_quit(app);
        return;
    }
    if (!screen && text_equal(input->key, "Esc") && is_tired_of_opening(app) &&
        app_stop_opening(app))
        return;
    bool busy = screen && is_busy(app, screen);
    if ((busy && text_equal(input->key, "Esc")) || (screen && gives_up_waiting(app, screen, input)))
        app->typed_ahead.count = 0;
    Action action = keys_action(app_scopes(app, screen), input->key);
    if (!screen || app->typed_ahead.count || (busy && task_delays(&screen->task, action))) {
        vec_push(&app->typed_ahead, *input);
        return;
    }
    if (busy && interrupt_task(screen, input, action))
        return;
    if (!handle(app, input))
        vec_push(&app->typed_ahead, *input);
}

void app_catch_up(App *app) {
    while (app->typed_ahead.count && !app->quitting) {
        const Screen *screen = app_screen(app);
        if (!screen || is_busy(app, screen))
            return;
        Input *keys = app->typed_ahead.items;
        Input first = keys[0];
        if (!handle(app, &first) || !app->typed_ahead.count) /* it may have dropped them all */
            return;
        app->typed_ahead.count--;
        memmove(keys, keys + 1, app->typed_ahead.count * sizeof *keys);
    }
}

/* Search as you type. Each match is shown on the list as it was before the search, so that passing
 * matches do not leave their branches open. */
#include "ui/list/list.h"

static void restore(List *list) {
    IntVec *opened = &list->finding.opened;
    for (int i = 0; i < opened->count; i++)
        list->outline->nodes.items[opened->items[i]].open = false;
    if (opened->count)
        outline_refresh(list->outline);
    opened->count = 0;
    list_move_to(list, list->finding.start);
}

static void reveal(List *list, int node) {
    const Node *nodes = list->outline->nodes.items;
    for (int at = nodes[node].parent; at != NONE; at = nodes[at].parent)
        if (!nodes[at].open)
            vec_push(&list->finding.opened, at);
    list_move_to(list, node);
}

static void say_no_match(List *list) {
    App *app = list->screen.app;
    if (list->finding.typing)
        error_set(&app->prompt.complaint, "no match");
    else
        app_say(app, STYLE_WARNING, "no match for '%s'", list->finding.search.query);
}

static void show_typed_match(Screen *screen) {
    List *list = (List *)screen;
    restore(list);
    if (list->finding.search.found == NONE)
        say_no_match(list);
    else
        reveal(list, list->finding.search.found);
}

static void show_next_match(Screen *screen) {
    List *list = (List *)screen;
    int node = list->finding.search.found;
    if (node == NONE)
        say_no_match(list);
    else if (node == list->finding.start)
        app_say(screen->app, STYLE_DIM, "this is the only match");
    else
        list_move_to(list, node);
}

static bool step(Screen *screen, int rows) {
    return search_step(&((List *)screen)->finding.search, rows);
}

static double fraction(const Screen *screen) {
    return search_fraction(&((const List *)screen)->finding.search);
}

static const TaskOps typed_search = {step, fraction, show_typed_match, .gives_way = true};
static const TaskOps repeated_search = {step, fraction, show_next_match, .gives_way = true};

static void start(List *list, const TaskOps *ops, const char *query, int from, int direction) {
    search_start(&list->finding.search, list->outline, query, from, direction);
    task_start(&list->screen, ops, "searching", list->outline->nodes.count);
}

static void edited(Screen *screen, const char *text) {
    List *list = (List *)screen;
    if (*text) {
        start(list, &typed_search, text, list->finding.start, 1);
    } else {
        task_cancel(screen);
        restore(list);
    }
}

/* A search that is still running goes on without its prompt. */
static bool accept_query(Screen *screen, const char *text, Error *error) {
    List *list = (List *)screen;
    (void)error;
    list->finding.typing = false;
    if (!*text)
        return true;
    prompt_keep(&screen->app->query, text);
    if (!screen->task.ops && list->finding.search.found == NONE)
        say_no_match(list);
    return true;
}

static void cancelled(Screen *screen) {
    ((List *)screen)->finding.typing = false;
    edited(screen, "");
}

static void open_prompt(List *list) {
    static const PromptOps ops = {.label = "/",
                                  .example = "words that a row must have; * is a wildcard",
                                  .accept = accept_query,
                                  .edited = edited,
                                  .cancelled = cancelled};
    list->finding.start = list_node(list);
    list->finding.opened.count = 0;
    list->finding.typing = true;
    prompt_open(&list->screen, &ops, "");
}

static void search_again(List *list, int direction) {
    App *app = list->screen.app;
    if (!app->query) {
        app_say(app, STYLE_DIM, "press / to search");
        return;
    }
    list->finding.start = list_node(list);
    list->finding.typing = false;
    start(list, &repeated_search, app->query, list->finding.start + direction, direction);
}

bool list_search_act(List *list, Action action) {
    if (action == ACTION_SEARCH)
        open_prompt(list);
    else if (action == ACTION_NEXT_MATCH)
        search_again(list, 1);
    else if (action == ACTION_PREVIOUS_MATCH)
        search_again(list, -1);
    else
        return false;
    return true;
}

void list_search_end(List *list) {
    Screen *screen = &list->screen;
    App *app = screen->app;
    if (list->finding.typing && app->prompt.screen == screen)
        prompt_abandon(&app->prompt, "the list has changed");
    if (screen->task.ops == &typed_search || screen->task.ops == &repeated_search) {
        task_cancel(screen);
        app->typed_ahead.count = 0; /* those keys were meant for the match */
        app_say(app, STYLE_WARNING, "stopped searching, since the list has changed");
    }
    search_free(&list->finding.search);
    vec_free(&list->finding.opened);
    list->finding.typing = false;
}

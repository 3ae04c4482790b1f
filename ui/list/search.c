/* Search as you type. Each keystroke starts from the list as it was, so that passing matches do
 * not leave their branches open. */
#include "lines/search.h"
#include "ui/list/list.h"

static void restore(List *list) {
    Outline *outline = list->outline;
    for (int node = 0; node < list->open_before_search.count; node++)
        outline->nodes.items[node].open = list->open_before_search.items[node];
    outline_refresh(outline);
    list_move_to(list, list->search_start);
}

static bool edited(Screen *screen, const char *text, Error *error) {
    List *list = (List *)screen;
    restore(list);
    int node =
        *text ? outline_search(list->outline, text, list->search_start, 1) : list->search_start;
    if (node != NONE)
        list_move_to(list, node);
    return node != NONE || fail(error, "no match");
}

static bool accept_query(Screen *screen, const char *text, Error *error) {
    List *list = (List *)screen;
    App *app = screen->app;
    if (*text)
        prompt_keep(&app->query, text);
    if (!edited(screen, text, error))
        app_say(app, STYLE_WARNING, "no match for '%s'", text);
    vec_free(&list->open_before_search);
    return true;
}

static void cancelled(Screen *screen) {
    restore((List *)screen);
    vec_free(&((List *)screen)->open_before_search);
}

static void start_search(List *list) {
    static const PromptOps ops = {.label = "/",
                                  .example = "words that a row must have; * is a wildcard",
                                  .accept = accept_query,
                                  .edited = edited,
                                  .cancelled = cancelled};
    list->search_start = list_node(list);
    list->open_before_search.count = 0;
    for (int node = 0; node < list->outline->nodes.count; node++)
        vec_push(&list->open_before_search, list->outline->nodes.items[node].open);
    prompt_open(&list->screen, &ops, "");
}

static void search_again(List *list, int direction) {
    App *app = list->screen.app;
    int start = list_node(list);
    int node =
        app->query ? outline_search(list->outline, app->query, start + direction, direction) : NONE;
    if (!app->query)
        app_say(app, STYLE_DIM, "press / to search");
    else if (node == NONE)
        app_say(app, STYLE_WARNING, "no match for '%s'", app->query);
    else if (node == start)
        app_say(app, STYLE_DIM, "this is the only match");
    else
        list_move_to(list, node);
}

bool list_search_act(List *list, Action action) {
    if (action == ACTION_SEARCH)
        start_search(list);
    else if (action == ACTION_NEXT_MATCH || action == ACTION_PREVIOUS_MATCH)
        search_again(list, action == ACTION_NEXT_MATCH ? 1 : -1);
    else
        return false;
    return true;
}

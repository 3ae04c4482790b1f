/* The screens that show one page: help, and the side pane's details at full size. */
#include "ui/list/list.h"
#include "ui/list/pane.h"

static void add_footer(Screen *screen, Line *line, int width) {
    (void)width;
    keys_add_hint(line, "Esc", "back");
    keys_add_hint(line, "/", "search");
    if (list_target(screen).kind != TARGET_NONE)
        keys_add_hint(line, "Enter", "follow");
    keys_add_hint(line, "q", "quit");
}

static bool help_act(Screen *screen, Action action) {
    if (action != ACTION_HELP)
        return list_act(screen, action);
    app_pop(screen->app);
    return true;
}

Screen *help_screen_open(App *app, unsigned scopes) {
    static const ScreenOps ops = {LIST_OPS, .draw = list_draw, .act = help_act, .close = list_close,
                                  .footer = add_footer};
    List *list = screen_new(app, sizeof *list, &ops, IN(LIST));
    list->paneless = true;
    list_set_outline(list, &keys_help(scopes)->outline);
    return &list->screen;
}

typedef struct {
    List list;
    Target target;
    uint64_t version; /* of the pane's knowledge that the page was made from */
    int width;
} DetailsScreen;

static void details_draw(Screen *screen, Rect area) {
    enum { MOST_ROWS = 2000 };
    DetailsScreen *details = (DetailsScreen *)screen;
    int width = MAX(area.width - 2, 1);
    uint64_t version = pane_prepare(screen->app, details->target, width);
    bool outdated = version != details->version || width != details->width;
    if (outdated && !screen->app->prompt.ops) {
        list_set_notice(&details->list, STYLE_PLAIN, NULL);
        list_set_outline(&details->list,
                         &pane_page(screen->app, details->target, width, MOST_ROWS)->outline);
        details->version = version;
        details->width = width;
    }
    list_draw(screen, area);
}

static bool details_act(Screen *screen, Action action) {
    if (action != ACTION_DETAILS)
        return list_act(screen, action);
    app_pop(screen->app);
    return true;
}

Screen *details_screen_open(App *app, Target target) {
    static const ScreenOps ops = {LIST_OPS, .draw = details_draw, .act = details_act,
                                  .close = list_close, .footer = add_footer};
    DetailsScreen *details = screen_new(app, sizeof *details, &ops, IN(LIST));
    details->list.paneless = true;
    details->target = target;
    return &details->list.screen;
}

#include "ui/screens/variants.h"

#include "base/number.h"
#include "lines/page.h"
#include "ui/list/list.h"

enum { SIZE_COLUMNS = 12, BAR_WIDTH = 20, WIDEST_NAME = 60 };

typedef struct {
    List list;
    const char *source; /* in the arena of the variants */
    SourceVariants variants;
    VariantChosen *chosen;
} VariantsScreen;

static Page *list_variants(const SourceVariants *variants) {
    int name_width = 0;
    int64_t largest = 1;
    for (int i = 0; i < variants->count; i++) {
        name_width = MAX(name_width, MIN(text_columns(variants->items[i].name), WIDEST_NAME));
        largest = MAX(largest, variants->items[i].size);
    }
    Page *page = page_new(NULL);
    for (int i = 0; i < variants->count; i++) {
        const SourceVariant *variant = &variants->items[i];
        Line *line = page_add(page);
        line_add_tail(line, STYLE_PLAIN, variant->name, name_width);
        line_add_right(line, STYLE_PLAIN, number_bytes(variant->size).text,
                       name_width + SIZE_COLUMNS);
        line_space(line, 2);
        line_add_bar(line, STYLE_ACCENT, (double)variant->size / (double)largest, BAR_WIDTH);
        if (variant->files > 1)
            line_addf(line, STYLE_DIM, "  %s", number_counted(variant->files, "file").text);
    }
    outline_refresh(&page->outline);
    return page;
}

/* The screen may close while `chosen` runs. */
static void choose(const VariantsScreen *screen) {
    char *source = mem_string(screen->source);
    char *variant = mem_string(screen->variants.items[screen->list.cursor].name);
    screen->chosen(screen->list.screen.app, source, variant);
    free(source);
    free(variant);
}

static void go_back(App *app) {
    if (app->stack.count > 1 || app->subject.model)
        app_pop(app);
    else
        app_quit(app);
}

/* While a variant opens, other keys are meant for it, and wait. */
static bool act(Screen *screen, Action action) {
    App *app = screen->app;
    if (action == ACTION_BACK && !app_stop_opening(app))
        go_back(app);
    else if (action == ACTION_OPEN && !app->opening)
        choose((VariantsScreen *)screen);
    else if (action != ACTION_BACK)
        return !app->opening && list_act(screen, action);
    return true;
}

static bool is_loading(const Screen *screen) {
    return screen->app->opening;
}

static void draw_heading(Screen *own, Rect title, Rect below) {
    const VariantsScreen *screen = (VariantsScreen *)own;
    Line line = {0};
    Text source = {0};
    text_add_source(&source, screen->source);
    line_space(&line, 1);
    line_add_tail(&line, STYLE_BOLD, text_string(&source), title.width - 2);
    terminal_put(title, 0, &line, LOOK_NORMAL);
    line_clear(&line);
    line_addf(&line, STYLE_DIM, " Which of its %s? Only headers are read.",
              number_counted(screen->variants.count, "variant").text);
    screen_draw_line(below, &line);
    text_free(&source);
}

static void add_footer(Screen *screen, Line *line, int width) {
    (void)width;
    keys_add_hint(line, "Enter", "open");
    keys_add_hint(line, "/", "search");
    if (screen->app->stack.count > 1 || screen->app->subject.model)
        keys_add_hint(line, "Esc", "back");
    keys_add_hint(line, "q", "quit");
}

static void close_screen(Screen *screen) {
    arena_free(&((VariantsScreen *)screen)->variants.arena);
    list_close(screen);
}

void variants_screen_push(App *app, const char *source, SourceVariants *variants,
                          VariantChosen *chosen) {
    static const ScreenOps ops = {.draw = list_draw,
                                  .act = act,
                                  .click = list_click,
                                  .is_loading = is_loading,
                                  .close = close_screen,
                                  .heading = draw_heading,
                                  .footer = add_footer};
    VariantsScreen *screen = screen_new(app, sizeof *screen, &ops, IN(LIST));
    screen->variants = *variants;
    *variants = (SourceVariants){0};
    screen->source = arena_string(&screen->variants.arena, source);
    screen->chosen = chosen;
    screen->list.paneless = true;
    list_set_outline(&screen->list, &list_variants(&screen->variants)->outline);
    app->typed_ahead.count = 0; /* they were meant for a model */
    app_push(app, &screen->list.screen);
}

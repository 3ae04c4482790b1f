#include "ui/screen.h"

void *screen_new(App *app, size_t size, const ScreenOps *ops, unsigned scopes) {
    Screen *screen = mem_zeroed(1, size);
    *screen = (Screen){.ops = ops, .app = app, .scopes = scopes};
    return screen;
}

static void add_tab(const Tabs *tabs, int tab, Line *line) {
    line_clear(line);
    if (!tabs->names[tab])
        return;
    if (tabs->numbered)
        line_addf(line, STYLE_ACCENT, " %d", tab + 1);
    line_addf(line, tab == tabs->current ? STYLE_BOLD : STYLE_PLAIN, " %s", tabs->names[tab]);
    if (!tabs->is_tight || tab == tabs->current)
        line_space(line, 1);
}

int tabs_draw(const Tabs *tabs, Rect row) {
    Line line = {0};
    int start = row.x;
    for (int tab = 0; tab < tabs->count; tab++) {
        add_tab(tabs, tab, &line);
        terminal_put(rect_take_left(&row, line.width), 0, &line,
                     tab == tabs->current ? LOOK_CURSOR : LOOK_NORMAL);
    }
    line_free(&line);
    return row.x - start;
}

int tabs_at(const Tabs *tabs, Rect row, int x) {
    Line line = {0};
    int found = NONE;
    for (int tab = 0; tab < tabs->count; tab++) {
        add_tab(tabs, tab, &line);
        if (rect_holds(rect_take_left(&row, line.width), x, row.y))
            found = tab;
    }
    line_free(&line);
    return found;
}

void screen_draw_page(Rect area, Page *page) {
    for (int row = 0; row < page->entries.count; row++)
        terminal_put(area, row, &page->entries.items[row].line, LOOK_NORMAL);
    outline_free(&page->outline);
}

void screen_draw_line(Rect area, Line *line) {
    terminal_put(area, 0, line, LOOK_NORMAL);
    line_free(line);
}

void screen_draw_left(Rect *row, Line *line) {
    screen_draw_line(rect_take_left(row, line->width), line);
}

void screen_draw_notice(Rect area, Style style, const char *text) {
    Page *page = page_new(NULL);
    int wrap = CLAMP(area.width - 4, 1, 76);
    int widest = 0;
    char *headline = mem_string(text);
    char *rest = strchr(headline, '\n');
    if (rest)
        *rest++ = '\0';
    page_add_wrapped(page, style, headline, wrap);
    page_add_wrapped(page, STYLE_PLAIN, rest ? rest : "", wrap);
    for (int i = 0; i < page->entries.count; i++)
        widest = MAX(widest, page->entries.items[i].line.width);
    rect_take_left(&area, (area.width - widest) / 2);
    rect_take_top(&area, (area.height - page->entries.count) / 3);
    screen_draw_page(area, page);
    free(headline);
}

void screen_draw_message(Rect area, Style style, const char *text) {
    Page *page = page_new(NULL);
    page_add_wrapped(page, style, text, area.width - 2);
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

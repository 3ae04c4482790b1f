#include "lines/page.h"

#include "base/unicode.h"

void page_line(Outline *outline, int node, Line *line) {
    line_add_line(line, &((Page *)outline)->entries.items[outline->nodes.items[node].ref].line);
}

static Target target_of(Outline *outline, int node) {
    return ((Page *)outline)->entries.items[outline->nodes.items[node].ref].target;
}

void page_done(Outline *outline) {
    Page *page = (Page *)outline;
    for (int i = 0; i < page->entries.count; i++)
        line_free(&page->entries.items[i].line);
    vec_free(&page->entries);
}

Page *page_new(const Subject *subject) {
    static const OutlineOps ops = {.line = page_line, .target = target_of, .done = page_done};
    return outline_new(sizeof(Page), &ops, subject);
}

Line *page_add_link(Page *page, Target target) {
    outline_add(&page->outline, 0, page->entries.count, 0);
    vec_push(&page->entries, {.target = target});
    return &vec_last(&page->entries)->line;
}

Line *page_add(Page *page) {
    return page_add_link(page, (Target){0});
}

Line *page_add_field(Page *page, const char *label, int width) {
    Line *line = page_add(page);
    line_add(line, STYLE_DIM, label);
    line_space(line, MAX(width - line->width, 1));
    return line;
}

Line *page_begin(Page *page, bool open) {
    outline_begin(&page->outline, 0, page->entries.count, 0, open);
    vec_push(&page->entries, {0});
    return &vec_last(&page->entries)->line;
}

Line *page_begin_section(Page *page, const char *title, bool open) {
    Line *line = page_begin(page, open);
    line_add(line, STYLE_BOLD, title);
    return line;
}

void page_pad(Page *page, int count) {
    while (page->entries.count < count)
        page_add(page);
}

/* As a line shows it, which may be as an escape. */
static int columns_of_next(const char **at, const char *end) {
    const char *start = *at;
    uint32_t character = unicode_next(at, end);
    if (character >= ' ' && character <= '~')
        return 1;
    Text safe = {0};
    int columns = unicode_append_safe(&safe, start, *at - start);
    text_free(&safe);
    return columns;
}

/* A line breaks after its last space or, if it has none, after a part of a path. */
static bool is_better_break(char character, const char *after_break) {
    if (character == ' ')
        return true;
    bool has_space = after_break && after_break[-1] == ' ';
    return !has_space && (character == '.' || character == '/');
}

size_t wrapped_length(const char *text, int width) {
    const char *end = text + strnlen(text, 4 * (size_t)width + 8);
    const char *after_break = NULL;
    const char *at = text;
    int columns = 0;
    while (at < end && *at != '\n') {
        const char *next = at;
        columns += columns_of_next(&next, end);
        if (columns > width && at > text) {
            if (*at == ' ')
                return next - text;
            return after_break ? after_break - text : at - text;
        }
        if (is_better_break(*at, after_break))
            after_break = next;
        at = next;
    }
    if (*at == '\n')
        at++;
    return at - text;
}

void page_add_wrapped(Page *page, Style style, const char *text, int width) {
    enum { MOST_LINES = 200 };
    for (int lines = 0; *text && lines < MOST_LINES; lines++) {
        size_t length = wrapped_length(text, MAX(width, 8));
        size_t shown = text[length - 1] == '\n' ? length - 1 : length;
        line_append(page_add(page), style, text, shown);
        text += length;
    }
}

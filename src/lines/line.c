#include "lines/line.h"

#include "base/unicode.h"

#include <math.h>

enum { RED = 1, GREEN, YELLOW, BLUE, MAGENTA, CYAN };

const Look style_looks[STYLE_COUNT] = {
    [STYLE_PLAIN] = {NONE, NONE, false},
    [STYLE_DIM] = {244, NONE, false},
    [STYLE_BOLD] = {NONE, NONE, true},
    [STYLE_TYPE] = {134, MAGENTA, false},
    [STYLE_DTYPE] = {136, YELLOW, false},
    [STYLE_SHAPE] = {31, CYAN, false},
    [STYLE_ACCENT] = {33, CYAN, false},
    [STYLE_FROZEN] = {67, CYAN, false},
    [STYLE_GOOD] = {35, GREEN, false},
    [STYLE_WARNING] = {172, YELLOW, true},
    [STYLE_ERROR] = {196, RED, true},
    [STYLE_LANE] = {33, CYAN, false},
    {166, YELLOW, false},
    {35, GREEN, false},
    {169, MAGENTA, false},
    {37, BLUE, false},
    {136, RED, false},
};

static inline void end_span(Line *line, Style style, size_t end) {
    if (line->spans.count && vec_last(&line->spans)->style == style)
        vec_last(&line->spans)->end = end;
    else
        vec_push(&line->spans, {end, style});
}

static void close_span(Line *line, Style style) {
    end_span(line, style, line->text.length);
}

static void widen(Line *line, int columns) {
    line->width = MIN(line->width + columns, INT32_MAX / 4);
}

void line_append(Line *line, Style style, const char *bytes, size_t length) {
    if (!length)
        return;
    widen(line, unicode_append_safe(&line->text, bytes, length));
    close_span(line, style);
}

void line_add(Line *line, Style style, const char *text) {
    line_append(line, style, text, strlen(text));
}

static void add_formatted(Line *line, Style style, const char *format, va_list arguments) {
    Text text = {0};
    text_vaddf(&text, format, arguments);
    line_append(line, style, text.data, text.length);
    text_free(&text);
}

void line_addf(Line *line, Style style, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_formatted(line, style, format, arguments);
    va_end(arguments);
}

void line_add_fact(Line *line, Style style, const char *format, ...) {
    line_add(line, STYLE_DIM, line->width ? " · " : "");
    va_list arguments;
    va_start(arguments, format);
    add_formatted(line, style, format, arguments);
    va_end(arguments);
}

void line_add_line(Line *line, const Line *more) {
    size_t start = line->text.length;
    text_append(&line->text, text_string(&more->text), more->text.length);
    for (int i = 0; i < more->spans.count; i++)
        end_span(line, more->spans.items[i].style, start + more->spans.items[i].end);
    widen(line, more->width);
}

void line_space(Line *line, int columns) {
    if (columns <= 0)
        return;
    text_repeat(&line->text, ' ', columns);
    widen(line, columns);
    close_span(line, line->spans.count ? vec_last(&line->spans)->style : STYLE_PLAIN);
}

void line_pad(Line *line, int column) {
    line_space(line, column - line->width);
}

static void keep_bytes(Line *line, size_t length, int width) {
    text_truncate(&line->text, length);
    while (line->spans.count > 1 && line->spans.items[line->spans.count - 2].end >= length)
        line->spans.count--;
    if (line->spans.count)
        vec_last(&line->spans)->end = length;
    line->width = width;
}

void line_truncate(Line *line, int width) {
    if (line->width <= width)
        return;
    int kept = MAX(width - 1, 0);
    size_t length = unicode_fit(text_string(&line->text), line->text.length, &kept);
    keep_bytes(line, length, kept);
    line_add(line, STYLE_DIM, width > 0 ? "…" : "");
}

void line_fit(Line *line, int width) {
    line_truncate(line, width);
    line_pad(line, width);
}

void line_add_right(Line *line, Style style, const char *text, int column) {
    line_pad(line, column - text_columns(text));
    line_add(line, style, text);
}

void line_add_tail(Line *line, Style style, const char *text, int width) {
    if (text_columns(text) <= width) {
        line_add(line, style, text);
        return;
    }
    Text safe = {0};
    int excess = unicode_append_safe(&safe, text, strlen(text)) - width + 1;
    int dropped = excess;
    size_t start = unicode_fit(text_string(&safe), safe.length, &dropped);
    if (dropped < excess) { /* a wide character lies on the edge */
        dropped = excess + 1;
        start = unicode_fit(text_string(&safe), safe.length, &dropped);
    }
    line_add(line, STYLE_DIM, width > 0 ? "…" : "");
    line_add(line, style, text_string(&safe) + start);
    text_free(&safe);
}

void line_add_bar(Line *line, Style style, double fraction, int width) {
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    int end = line->width + width;
    int filled = fraction > 0 ? (int)lround(fmin(fraction, 1) * width * 8) : 0;
    for (int i = 0; i < filled / 8; i++)
        line_add(line, style, "█");
    int rest = filled % 8;
    if (rest > 1 || unicode_available())
        line_add(line, style, eighths[rest]);
    line_pad(line, end);
}

void line_add_level(Line *line, Style style, double fraction) {
    static const char *const levels[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    int level = fraction > 0 ? (int)ceil(fmin(fraction, 1) * 8) : 0;
    line_add(line, style, levels[level]);
}

void line_clear(Line *line) {
    text_clear(&line->text);
    line->spans.count = 0;
    line->width = 0;
}

void line_trim(Line *line) {
    size_t length = line->text.length;
    while (length && line->text.data[length - 1] == ' ')
        length--;
    keep_bytes(line, length, line->width - (int)(line->text.length - length));
}

void line_free(Line *line) {
    text_free(&line->text);
    vec_free(&line->spans);
    line->width = 0;
}

int text_columns(const char *text) {
    size_t length = strlen(text);
    if (unicode_plain_length(text, length) == length)
        return (int)MIN(length, INT32_MAX / 4);
    Text safe = {0};
    int columns = unicode_append_safe(&safe, text, length);
    text_free(&safe);
    return columns;
}

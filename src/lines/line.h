/* A line of styled text that is safe to put on a terminal, whatever was added to it. */
#pragma once

#include "base/text.h"

typedef enum {
    STYLE_PLAIN,
    STYLE_DIM,
    STYLE_BOLD,
    STYLE_TYPE, /* of a module or an op */
    STYLE_DTYPE,
    STYLE_SHAPE,
    STYLE_ACCENT, /* bars, keys, headings */
    STYLE_FROZEN,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_ERROR,
    STYLE_LANE, /* the first of LANE_STYLES */
    STYLE_COUNT = STYLE_LANE + 6,
} Style;

enum { LANE_STYLES = STYLE_COUNT - STYLE_LANE };

/* Middle tones, which read on light and dark backgrounds. NONE is the terminal's own colour. */
typedef struct {
    int of_256, of_8;
    bool bold;
} Look;

extern const Look style_looks[STYLE_COUNT];

typedef struct {
    size_t end; /* in bytes */
    Style style;
} Span;

/* All zeros is an empty one. */
typedef struct {
    Text text;
    VEC(Span) spans;
    int width; /* in columns */
} Line;

void line_add(Line *line, Style style, const char *text);
void line_append(Line *line, Style style, const char *bytes, size_t length);
PRINTF_LIKE(3) void line_addf(Line *line, Style style, const char *format, ...);
void line_add_line(Line *line, const Line *more);

/* Adds " · " unless the line is empty, then the text. */
PRINTF_LIKE(3) void line_add_fact(Line *line, Style style, const char *format, ...);

void line_space(Line *line, int columns);
void line_pad(Line *line, int column); /* up to this column, if it is not there yet */

/* Cuts it to `width` columns, ending with "…" if that loses anything. */
void line_truncate(Line *line, int width);

/* Pads or truncates to exactly `width`. */
void line_fit(Line *line, int width);

/* Adds text that ends at `column`, or as soon after it as it can. */
void line_add_right(Line *line, Style style, const char *text, int column);

/* Adds text in at most `width` columns. Its start gives way, since paths differ at their ends. */
void line_add_tail(Line *line, Style style, const char *text, int width);

/* A bar that fills `fraction` of `width` columns, padded to all of them. */
void line_add_bar(Line *line, Style style, double fraction, int width);

/* One of eight heights, for sparklines; a space for zero. */
void line_add_level(Line *line, Style style, double fraction);

void line_clear(Line *line);
void line_trim(Line *line); /* drops spaces from its end */
void line_free(Line *line);

/* The columns that line_add would use. */
int text_columns(const char *text);

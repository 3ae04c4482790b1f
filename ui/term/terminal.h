/* The terminal, through ncurses: taking it, drawing, and giving it back as it was. */
#pragma once

#include "base/error.h"
#include "lines/line.h"
#include "ui/term/rect.h"

/* A colour is NONE for the terminal's own, one of the 256, or TRUE_COLOUR | 0xRRGGBB. */
enum { TRUE_COLOUR = 1 << 24 };

typedef enum {
    LOOK_NORMAL,
    LOOK_CURSOR, /* fills the whole width */
    LOOK_RULED,  /* underlined, over the whole width */
} Emphasis;

/* Returns a descriptor that is readable when there is input, or -1. */
int terminal_open(Error *error);
void terminal_close(void);

/* Gives the terminal to the shell, until the next terminal_show. */
void terminal_leave(void);
void terminal_resize(void);
void terminal_repaint(void);

/* A frame is terminal_begin, drawing, then terminal_show. The cursor shows unless `x` is NONE. */
Rect terminal_begin(void);
void terminal_show(int x, int y);

/* Draws on row `row` of the area, if it has one, and cuts the line at the area's edge. */
void terminal_put(Rect area, int row, const Line *line, Emphasis emphasis);

/* The same without the line's first `skip` columns. */
void terminal_put_from(Rect area, int row, const Line *line, int skip, Emphasis emphasis);

/* 256, 8, or 0 where colour is missing or unwanted. */
int terminal_colours(void);

bool terminal_has_true_colour(void);

/* One character of a picture, where there are 256 colours. Its colours may be true ones. */
void terminal_put_pixels(int x, int y, const char *glyph, int ink, int paper);

/* One glyph in palette colours, of which NONE is the terminal's own. */
void terminal_put_cell(int x, int y, const char *glyph, int foreground, int background);

/* Offers the text to the clipboard of the user's own machine, by OSC 52. */
void terminal_copy(const char *text);

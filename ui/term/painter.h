/* Sends the frames that hold a picture. ncurses has no true colour on most terminals, and goes
 * row by row, which sets both colours for nearly every character. This goes colour by colour:
 * moving the cursor takes a third of the bytes. */
#pragma once

#include "ui/term/terminal.h"

typedef struct {
    int paper, ink;
    bool bold, underlined;
} Pen;

typedef struct {
    char glyph[24]; /* with its combining marks */
    int width;      /* 0 for the right half of a wide one */
    Pen pen;
} Character;

/* All zeros is one that needs painter_reset. */
typedef struct {
    int width, height;
    Character *shown; /* what the terminal has, by rows */
} Painter;

/* The terminal has just been cleared. */
void painter_reset(Painter *painter, int width, int height);

/* Writes what differs from the last frame. The cursor ends at x, y, and no colour stays set. */
void painter_show(Painter *painter, const Character *frame, int x, int y);

void painter_free(Painter *painter);

/* How a heatmap's values look: in true or 256 colours, or as glyphs in 8 colours or none. */
#pragma once

#include "analysis/values/pool.h"
#include "ui/term/terminal.h"

/* How many pixels one row of text holds: two where half blocks and their colours are to be had. */
int palette_rows(void);

typedef enum { RULE_NONE, RULE_LEFT, RULE_ABOVE } Rule;

/* Draws one character. `bottom` is its lower pixel, or `top` again; NULL is outside the picture.
 * `cursor` has bit 0 set for the upper pixel, and bit 1 for the lower. A rule is a thin line
 * on the colour of the larger pixel, so it needs 256 colours. */
void palette_put(const Pool *pool, int x, int y, const Peak *top, const Peak *bottom, int cursor,
                 Rule rule);

/* Draws the scale and the marks that the pool needs, and cuts what they take off the row. */
void palette_put_legend(const Pool *pool, Rect *row);

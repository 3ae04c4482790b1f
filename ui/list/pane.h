/* The side pane: the details of whatever the cursor is on. A tensor's first values, statistics
 * and histogram are read in the background. */
#pragma once

#include "ui/app.h"

void pane_draw(App *app, Target target, Rect area);

/* Starts what has to be read for this target. The result changes whenever its page would. */
uint64_t pane_prepare(App *app, Target target, int width);
Page *pane_page(App *app, Target target, int width, int rows);

void pane_changed(App *app, Change change);
void pane_hide(App *app);  /* ends its reads, until it is next drawn */
void pane_reset(App *app); /* for a new model */
void pane_free(App *app);

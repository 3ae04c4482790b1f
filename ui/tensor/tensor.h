/* The tensor screen. Each of its views is a Screen too, which it opens when that is first shown
 * and closes when the tensor or its slice changes. */
#pragma once

#include "ui/tensor/viewed.h"

/* Opens a tensor by path, which may be a live one such as PATH@grad. With an `element` other than
 * NONE, it opens in the grid at that row-major position. */
Screen *tensor_screen_open(App *app, const char *path, int64_t element);

/* Opens values that are no tensor of the model, such as a difference. Takes over the reference. */
Screen *tensor_screen_open_viewed(App *app, Viewed *viewed);

/* A view's `viewed` outlives the view, but its jobs need references of their own. All but the
 * text view get an array that is readable and not empty, and the last three, one of numbers. */
Screen *text_view_open(App *app, Viewed *viewed);
Screen *grid_view_open(App *app, Viewed *viewed);
Screen *heatmap_view_open(App *app, Viewed *viewed);
Screen *histogram_view_open(App *app, Viewed *viewed);
Screen *profile_view_open(App *app, Viewed *viewed);

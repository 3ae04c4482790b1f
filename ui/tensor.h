/* The tensor screen, and what its views share. Each view is a Screen of its own, which the tensor
 * screen opens when it is first shown and closes when the tensor or its slice changes. */
#pragma once

#include "model/select.h"
#include "ui/app.h"

/* A selection that jobs can share. Count references on the loop only. */
typedef struct Viewed {
    int references;
    Model *model;
    Arena arena; /* holds the selection; its cleanups may free what else the array needs */
    Selection selection;
    struct Viewed *base; /* that this is a slice of, or NULL */
    int64_t cursor;      /* the row-major position that the grid and heatmap share */
} Viewed;

Viewed *viewed_new(const Model *model);
Viewed *viewed_retain(Viewed *viewed);
void viewed_release(Viewed *viewed);

/* Opens a tensor by path, which may be a live one such as PATH@grad. With an `element` other than
 * NONE, it opens in the grid at that row-major position. */
Screen *tensor_screen_open(App *app, const char *path, int64_t element);

/* Opens values that are no tensor of the model, such as a difference. Takes over the reference. */
Screen *tensor_screen_open_viewed(App *app, Viewed *viewed);

/* A view's `viewed` outlives the view, but its jobs need references of their own. */
Screen *text_view_open(App *app, Viewed *viewed);
Screen *grid_view_open(App *app, Viewed *viewed);
Screen *heatmap_view_open(App *app, Viewed *viewed);
Screen *histogram_view_open(App *app, Viewed *viewed);

/* Applies the keys of SCOPE_PRINTED and SCOPE_TEXT to `app->print`. False for other actions. */
bool print_options_act(App *app, Action action);

bool print_options_equal(const PrintOptions *a, const PrintOptions *b);
void print_options_add_footer(const PrintOptions *options, Line *line, int width);
void print_options_add_flags(const PrintOptions *options, Text *text); /* as `show` takes them */

/* An error from reading values, with what to do about it. */
void tensor_draw_error(Rect area, const Error *error);

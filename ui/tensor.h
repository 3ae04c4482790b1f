/* The tensor screen, and what its views share. Each view is a Screen of its own, which the tensor
 * screen opens when it is first shown and closes when the tensor or its slice changes. */
#pragma once

#include "analysis/plane.h"
#include "model/select.h"
#include "ui/app.h"

/* A selection that jobs can share. Count references on the loop only. */
typedef struct Viewed {
    int references;
    Model *model;
    Arena arena; /* holds the selection; its cleanups may free what else the array needs */
    Selection selection;
    struct Viewed *base;  /* that this is a slice of, or NULL */
    struct Viewed *newer; /* a later capture from a live process, whose values it reads */
    int64_t cursor;       /* the row-major position that the grid and heatmap share */
    bool has_axes;        /* false until one of them has chosen */
    Axes axes;
    int stepped; /* the other axis that keys step along, or the nearest before it */
} Viewed;

Viewed *viewed_new(const Model *model);
Viewed *viewed_retain(Viewed *viewed);
void viewed_release(Viewed *viewed);

/* A view's jobs embed this first. Its owner is the view. */
typedef struct {
    Job job;
    Viewed *viewed;
} ViewJob;

void *view_job_new(Screen *view, size_t size, const JobOps *ops, Viewed *viewed);
const Array *view_job_array(const Job *job);
bool view_job_blame(Job *job); /* as select_blame */
void view_job_done(Job *job);

/* Opens a tensor by path, which may be a live one such as PATH@grad. With an `element` other than
 * NONE, it opens in the grid at that row-major position. */
Screen *tensor_screen_open(App *app, const char *path, int64_t element);

/* Opens values that are no tensor of the model, such as a difference. Takes over the reference. */
Screen *tensor_screen_open_viewed(App *app, Viewed *viewed);

/* A view's `viewed` outlives the view, but its jobs need references of their own. All but the
 * text view get an array that is readable and not empty, and the last two, one of numbers. */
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

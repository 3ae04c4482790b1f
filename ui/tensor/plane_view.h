/* The base of the grid and the heatmap: the cursor with its exact value, jumps, and the choice of
 * axes. Both embed a PlaneView first. */
#pragma once

#include "ui/tensor/guides.h"
#include "ui/tensor/tensor.h"

typedef struct {
    Screen screen;
    Viewed *viewed;
    Rect area; /* what is left for the view's own drawing */
    Job *probing, *seeking, *labelling;
    int64_t probed; /* the position that `element` describes, or NONE */
    Line element;
    bool probe_stale;
    bool stale; /* for the view to clear, when it starts to read again */
} PlaneView;

void *plane_view_new(App *app, size_t size, const ScreenOps *ops, unsigned scopes, Viewed *viewed);
void plane_view_changed(Screen *screen, Change change);
void plane_view_close(Screen *screen);

/* The plane that the cursor is in. */
Plane plane_view_plane(const PlaneView *view, int64_t fold);

Guides plane_view_guides(const PlaneView *view);

/* Draws the rows about the cursor at the foot of `area`, and leaves the rest in `view->area`. */
void plane_view_draw(PlaneView *view, Rect area);

/* Applies a key that moves the cursor, by a `step` of values or a `page` of steps, down and across.
 * A page also scrolls `corner`, which counts steps. */
bool plane_view_move(PlaneView *view, const Plane *plane, Action action, const int64_t *step,
                     const int64_t *page, Spot *corner);

/* Where a page of `size` should start to show the cursor: as near to `start` as it can, but after a
 * jump, with the cursor in the middle. */
int64_t plane_view_scroll(int64_t start, int64_t cursor, int64_t page, int64_t size);

/* Applies the keys of SCOPE_PLANE. */
bool plane_view_act(PlaneView *view, Action action);

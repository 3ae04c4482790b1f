/* A profile as two bar charts, of the largest magnitude and the RMS. A bar that stands for several
 * bands is as tall as the tallest, so no outlier is lost. */
#pragma once

#include "analysis/values/profile.h"
#include "lines/page.h"
#include "model/select.h"

enum { PLOT_GUTTER = 11 }; /* the column of the first bar */

typedef struct {
    const Profile *profile;
    const Selection *selection;
    Gauge gauge; /* that ranks the bands */
    int cursor;  /* a band */
    int width;
    int first, per;      /* the first band in view, and how many a bar stands for */
    int bars, bar_width; /* `bars` are in view */
} Plot;

/* How many bars a plot of this width has room for. */
int plot_room(int width);

/* The band that leads those of a bar, which counts from the start of the axis. */
int plot_bar_leader(const Plot *plot, int bar);

/* Lines for `height` rows, of which the bars are the last to give way. */
Page *plot_page(const Plot *plot, int height);

/* One scalar of a run against its steps, with a cursor and a zoom. Places are those of run/axis.h.
 * It keeps nothing of the run, which may change between any two calls. */
#pragma once

#include "base/limits.h"
#include "lines/page.h"
#include "model/model.h"
#include "run/axis.h"

enum { CHART_GUTTER = 9 }; /* the columns left of the plot */

/* Set the first three, and leave the rest as zeros: that shows all of the loss, and follows it. */
typedef struct {
    const Run *run;
    const Model *model; /* whose snapshots are marked, or NULL */
    int width;          /* of its lines */
    char *scalar;       /* the name of the one that was chosen, or NULL. Free it */
    bool logarithmic;
    bool has_cursor; /* without one, it is about the latest step */
    double cursor;
    double span;  /* in view, or 0 for all */
    double start; /* of the view, if it has a span and a cursor */
} Chart;

/* The series that have points, by their indices for run_series: the loss and the gradient norm
 * first, so that many learning rates cannot push them off a screen, and the phases last. */
typedef struct {
    int items[LIMIT_LIVE_SCALARS + PHASE_COUNT];
    int count, scalar_count;
} ChartOrder;

ChartOrder chart_order(const Run *run);

/* The series in view, by its index for run_series; NONE if the run has no figures. */
int chart_series(const Chart *chart);

/* "loss" or "phases.data". The second fails with the names that there are. */
void chart_add_name(const Run *run, int series, Text *text);
bool chart_choose(Chart *chart, const char *name, Error *error);
void chart_choose_next(Chart *chart, int direction);

typedef struct {
    double start, span;
    int dots; /* across the plot; two to a column */
} ChartView;

ChartView chart_view(const Chart *chart);
double chart_cursor(const Chart *chart);

/* The column of the plot that a place is drawn in, or NONE outside the view. */
int chart_column_of(ChartView view, double place);

/* The dots from this one on have the places from this one on. */
double chart_place_of_dot(ChartView view, int dot);

/* Moving. The cursor stops on the step that sticks out in a column, so it finds every spike. */
void chart_go_to_step(Chart *chart, int64_t step); /* the nearest that has a figure */
void chart_go_to_start(Chart *chart);
void chart_go_to_column(Chart *chart, int column);
void chart_move(Chart *chart, int columns);
bool chart_go_to_event(Chart *chart, int direction); /* false if there is none that way */
void chart_zoom(Chart *chart, double factor);        /* about the cursor; above 1 is closer */

/* Drawing: plot.c, marks.c and figures.c. */

/* The curve, in `rows` lines. A column covers all values of its steps. */
void chart_add_plot(const Chart *chart, Page *page, int rows, bool shows_cursor);

/* Two lines: the axis with its marks, and the steps. */
void chart_add_axis(const Chart *chart, Page *page, bool shows_cursor);

/* "loss 9.12 at step 97 · log scale" */
void chart_add_heading(const Chart *chart, Line *line);

/* What happened at the cursor; if nothing did, what the marks stand for. */
void chart_add_happenings(const Chart *chart, Line *line);

/* "▲ 3 spikes · ◆ 5 checkpoints", or nothing. */
void chart_add_legend(const Chart *chart, Line *line);

/* "▲ spike", and the style of that. */
void run_event_add_kind(Line *line, const RunEvent *event);

/* The style of the gravest event in each column of the plot, or STYLE_PLAIN. Free it. */
Style *chart_column_styles(const Chart *chart);

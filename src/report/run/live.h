/* A live process as lines: how it stands, its scalars, its modules and its first NaN. */
#pragma once

#include "lines/page.h"
#include "live/live.h"
#include "live/watch.h"
#include "report/run/chart.h"
#include "tensor/stats.h"

/* "● step 1,204 · 9.8/s", or as much of it as fits in `width`. */
void live_add_badge(Line *line, const LiveStatus *status, int width);

static inline Style live_stamp_style(LiveStamp stamp) {
    return stamp.unsettled || stamp.partial ? STYLE_WARNING : STYLE_DIM;
}

/* The preface and "step 41", as by line_add_fact; nothing if nothing live has been read. */
void live_add_stamp(Line *line, const char *preface, LiveStamp stamp);

typedef struct {
    Page *page;
    int plot_top, plot_rows; /* among its lines, with the axis below; the first may be NONE */
} RunOverview;

/* The process, the chart, the other scalars and the verdicts, in at most `height` lines. `state`
 * and `verdicts` may be NULL. */
RunOverview run_overview_new(const Chart *chart, const LiveState *state, const Page *verdicts,
                             int height, bool shows_cursor);

/* The fault of `faulty`, if that is not NULL, and then a row for each module. It shows nothing of
 * them until live_modules_update. */
Outline *live_modules_new(const Subject *subject, const LiveProcess *faulty);

/* The history must stay as it is while lines are made. */
void live_modules_update(Outline *outline, const History *history);

/* Why the module stands out, or else which step the figures are from. */
void live_modules_explain(Outline *outline, int node, Line *line);

/* The name of the fault's tensor on this row, or NULL. */
const char *live_modules_fault_tensor(const Outline *outline, int node);

/* Fills in the row of one of the fault's tensors. */
void live_modules_describe(Outline *outline, const Tensor *tensor, const Stats *stats);

/* For the files of this folder. */

/* A series as `count` heights from 0 to 1, the latest last: NaN where it is not finite, and
 * negative where it has not got to. On a logarithmic scale the heights span a factor of at least
 * `least_factor`, so that noise looks flat; 0 asks for a linear one. A column that stands for
 * several values shows the one that sticks out. Where each value is itself the highest of
 * several, `lows` has the lowest; else it is NULL. */
typedef struct {
    double heights[SERIES_LENGTH];
    int count;
} Sparkline;

Sparkline sparkline_of(const Series *series, const float *lows, int width, double least_factor);

void sparkline_add(Line *line, Style style, const Sparkline *sparkline);

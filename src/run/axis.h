/* A run laid out along one axis. A row's *place* is its step, until the numbers go back after a
 * resume: then the places go on rising, so that no step hides another. Places outlast thinning.
 * Nothing here takes time in proportion to the steps. */
#pragma once

#include "run/run.h"

double run_place(const Run *run, int row);

/* The first row at or after the place; the number of rows if there is none. */
int run_row_from(const Run *run, double place);

/* The index of the stretch that the place is in or next to; NONE for a run with no steps. */
int run_stretch_at(const Run *run, double place);

/* The step that a place stands for, whether or not it has a row. */
int64_t run_step_at(const Run *run, double place);

/* Where the run last passed this step. */
double run_place_of_step(const Run *run, int64_t step);

/* The place of each event; that of a step under way is the last step's. Free it. */
double *run_place_events(const Run *run);

/* The first point at or after the row or place; the number of points if there is none. */
int series_point_from_row(const RunSeries *series, int row);
int series_point_from(const Run *run, const RunSeries *series, double place);

double series_value(const RunSeries *series, int point);

/* Of the points from `first` up to `end`. */
RunExtremes series_extremes(const RunSeries *series, int first, int end);

/* The point of those that sticks out furthest: one that is not finite, or else the highest or the
 * lowest. NONE if there are none. */
int series_outstanding(const RunSeries *series, int first, int end);

/* For run.c, after each new point. */
void series_sum_up(RunSeries *series);

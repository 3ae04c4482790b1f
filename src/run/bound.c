/* Keeps a run that grows without end within its limits. */
#include "base/limits.h"
#include "base/number.h"
#include "run/axis.h"

enum {
    WHOLE_ROWS = LIMIT_LIVE_STEPS / 5,     /* the latest, which are never thinned */
    EXTREME_ROWS = LIMIT_LIVE_STEPS / 2,   /* that the extremes of the others may take */
    MOST_STRETCHES = LIMIT_LIVE_STEPS / 50 /* whose ends are kept, and with them all places */
};

static void drop_middle_events(Run *run) {
    int kept = LIMIT_LIVE_EVENTS / 4;
    memmove(run->events.items + kept, vec_end(&run->events) - kept, kept * sizeof(RunEvent));
    run->events.count = 2 * kept;
    error_set(&run->left_out, "it has had over %s events; those in the middle are left out",
              number_grouped(LIMIT_LIVE_EVENTS).text);
}

static void keep_point(const RunSeries *series, int point, bool *keep) {
    if (point != NONE)
        keep[series->points.items[point].row] = true;
}

/* The parts are equal on the axis, so that what was thinned before is not thinned more than the
 * rest. */
static void keep_extremes(const Run *run, int end_row, bool *keep) {
    int parts = EXTREME_ROWS / (3 * run_series_count(run));
    double start = run_place(run, 0);
    double span = run_place(run, end_row) - start;
    for (int i = 0; i < run_series_count(run); i++) {
        const RunSeries *series = run_series(run, i);
        int first = 0;
        for (int part = 1; part <= parts; part++) {
            int end = series_point_from(run, series, start + span * part / parts);
            RunExtremes extremes = series_extremes(series, first, end);
            keep_point(series, extremes.lowest, keep);
            keep_point(series, extremes.highest, keep);
            keep_point(series, extremes.not_finite, keep);
            first = end;
        }
    }
}

static void keep_landmarks(const Run *run, bool *keep) {
    for (int i = 0; i < MIN(run->stretches.count, MOST_STRETCHES); i++) {
        int row = run->stretches.items[i].row;
        keep[row] = true;
        keep[MAX(row - 1, 0)] = true;
    }
    double *places = run_place_events(run);
    for (int i = 0; i < run->events.count; i++) {
        int row = run_row_from(run, places[i]);
        if (row < run->steps.count)
            keep[row] = true;
    }
    free(places);
}

/* Returns the step from which all rows are kept. */
static int64_t choose_rows(const Run *run, bool *keep) {
    int first_whole = run->steps.count > LIMIT_LIVE_STEPS ? run->steps.count - WHOLE_ROWS : 0;
    for (int row = first_whole; row < run->steps.count; row++)
        keep[row] = true;
    if (!first_whole)
        return run->thinned_before;
    keep_extremes(run, first_whole, keep);
    keep_landmarks(run, keep);
    return run->steps.items[first_whole];
}

/* It is made anew, which also frees the texts of the events that have gone. */
void run_bound(Run *run) {
    if (run->steps.count <= LIMIT_LIVE_STEPS && run->events.count <= LIMIT_LIVE_EVENTS)
        return;
    if (run->events.count > LIMIT_LIVE_EVENTS)
        drop_middle_events(run);
    bool *keep = mem_array(bool, run->steps.count);
    run->thinned_before = choose_rows(run, keep);
    Run thinned = {0};
    run_append(&thinned, run, keep);
    free(keep);
    run_free(run);
    *run = thinned;
}

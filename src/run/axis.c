#include "run/axis.h"

#include <math.h>

enum { STRETCHES_SEARCHED = 64 };

static int stretch_of_row(const Run *run, int row) {
    int low = 0;
    int high = run->stretches.count - 1;
    while (low < high) {
        int middle = low + (high - low + 1) / 2;
        if (run->stretches.items[middle].row <= row)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

double run_place(const Run *run, int row) {
    return (double)run->steps.items[row] + run->stretches.items[stretch_of_row(run, row)].shift;
}

/* Places rise by at least one a row, which leaves little to search where no step is missing. */
int run_row_from(const Run *run, double place) {
    int count = run->steps.count;
    if (!count)
        return 0;
    int high = (int)fmax(fmin(ceil(place - run_place(run, 0)) + 1, count), 0);
    int low = (int)fmin(fmax(count - 2 - (run_place(run, count - 1) - place), 0), high);
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (run_place(run, middle) < place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int run_stretch_at(const Run *run, double place) {
    return run->steps.count ? stretch_of_row(run, run_row_from(run, place)) : NONE;
}

static double shift_of(const Run *run, int stretch) {
    return stretch == NONE ? 0 : run->stretches.items[stretch].shift;
}

int64_t run_step_at(const Run *run, double place) {
    return llround(CLAMP(place - shift_of(run, run_stretch_at(run, place)), -0x1p62, 0x1p62));
}

static int64_t first_step(const Run *run, int stretch) {
    return run->steps.items[run->stretches.items[stretch].row];
}

static int64_t last_step(const Run *run, int stretch) {
    bool is_last = stretch + 1 == run->stretches.count;
    return run->steps
        .items[is_last ? run->steps.count - 1 : run->stretches.items[stretch + 1].row - 1];
}

static bool passes(const Run *run, int stretch, int64_t step) {
    return first_step(run, stretch) <= step && step <= last_step(run, stretch);
}

double run_place_of_step(const Run *run, int64_t step) {
    int last = run->stretches.count - 1;
    for (int stretch = last; stretch >= MAX(last - STRETCHES_SEARCHED, 0); stretch--)
        if (passes(run, stretch, step))
            return (double)step + shift_of(run, stretch);
    bool is_before_all = last != NONE && step < first_step(run, 0);
    return (double)step + (is_before_all ? 0 : shift_of(run, last));
}

/* An event has only its step, which several stretches may have. So it stays in that of the event
 * before it, unless it tells of the resume, or cannot be there. */
static int stretch_of_event(const Run *run, int index, int stretch) {
    const RunEvent *event = &run->events.items[index];
    int next = stretch + 1;
    if (next >= run->stretches.count)
        return stretch;
    bool begins_next = fabs((double)event->step - (double)first_step(run, next)) <= 1;
    if (begins_next && text_equal(event->kind, "resume"))
        return next;
    bool went_back =
        index > 0 && event->step < event[-1].step && !text_equal(event[-1].kind, "resume");
    int end = MIN(run->stretches.count, stretch + STRETCHES_SEARCHED);
    for (int i = went_back ? next : stretch; i < end; i++)
        if (passes(run, i, event->step))
            return i;
    return stretch;
}

double *run_place_events(const Run *run) {
    double *places = mem_array(double, run->events.count);
    int stretch = run->stretches.count ? 0 : NONE;
    for (int i = 0; i < run->events.count; i++) {
        stretch = stretch_of_event(run, i, stretch);
        places[i] = (double)run->events.items[i].step + shift_of(run, stretch);
        if (run->steps.count)
            places[i] = CLAMP(places[i], run_place(run, 0), run_place(run, run->steps.count - 1));
    }
    return places;
}

int series_point_from_row(const RunSeries *series, int row) {
    int count = series->points.count;
    if (!count)
        return 0;
    int high = CLAMP(row - series->points.items[0].row, 0, count);
    int low = CLAMP(count - 1 - (vec_last(&series->points)->row - row), 0, high);
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (series->points.items[middle].row < row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int series_point_from(const Run *run, const RunSeries *series, double place) {
    return series_point_from_row(series, run_row_from(run, place));
}

double series_value(const RunSeries *series, int point) {
    return series->points.items[point].value;
}

static void merge(RunExtremes *all, RunExtremes more) {
    if (all->not_finite == NONE)
        all->not_finite = more.not_finite;
    if (!more.count)
        return;
    if (!all->count || more.low < all->low) {
        all->lowest = more.lowest;
        all->low = more.low;
    }
    if (!all->count || more.high > all->high) {
        all->highest = more.highest;
        all->high = more.high;
    }
    all->count += more.count;
    all->sum += more.sum;
}

static int block_size(int level) {
    return 16 << 4 * level;
}

/* That of the largest block that starts at `at` and ends by `end`, or NONE. */
static int level_at(const RunSeries *series, int at, int end) {
    int level = 0;
    while (level < RUN_LEVELS && !(at & (block_size(level) - 1)) && end - at >= block_size(level) &&
           at / block_size(level) < series->blocks[level].count)
        level++;
    return level - 1;
}

RunExtremes series_extremes(const RunSeries *series, int first, int end) {
    RunExtremes all = {NONE, NONE, NONE, 0, NAN, NAN, 0};
    for (int at = first; at < end;) {
        int level = level_at(series, at, end);
        double value = level == NONE ? series_value(series, at) : 0;
        if (level != NONE)
            merge(&all, series->blocks[level].items[at / block_size(level)]);
        else if (isfinite(value))
            merge(&all, (RunExtremes){at, at, NONE, 1, value, value, value});
        else
            merge(&all, (RunExtremes){NONE, NONE, at, 0, NAN, NAN, 0});
        at += level == NONE ? 1 : block_size(level);
    }
    return all;
}

/* The last point may yet change, so it is in no block. */
void series_sum_up(RunSeries *series) {
    for (int level = 0; level < RUN_LEVELS; level++) {
        int first = series->blocks[level].count * block_size(level);
        if (series->points.count - first <= block_size(level))
            return;
        vec_push(&series->blocks[level], series_extremes(series, first, first + block_size(level)));
    }
}

int series_outstanding(const RunSeries *series, int first, int end) {
    RunExtremes all = series_extremes(series, first, end);
    if (all.not_finite != NONE || !all.count)
        return all.not_finite;
    double mean = all.sum / all.count;
    double rise = all.high - mean;
    double fall = mean - all.low;
    return fall > 2 * rise ? all.lowest : all.highest; /* a spike matters more than a dip */
}

#include "run/turns.h"

#include "base/number.h"
#include "run/axis.h"

#include <math.h>

enum { WINDOW = 20, FEWEST_BEFORE = 5, FEWEST_HIGH = 3, FEWEST_TIMED = 10 };

static const double BLOWN = 2;       /* times the usual loss */
static const double CLIMBING = 1.25; /* likewise, on the way there */
static const double OF_FIRST = 0.1;  /* a smaller rise is the noise of a loss near zero */
static const double SLOWER = 1.5;

static int64_t step_of(const Run *run, const RunSeries *series, int point) {
    return run->steps.items[series->points.items[point].row];
}

/* The median and the highest of the values just before a point. */
typedef struct {
    double usual, highest;
} Level;

static Level level_before(const RunSeries *series, int point) {
    double values[WINDOW];
    int count = 0;
    for (int i = MAX(point - WINDOW, 0); i < point; i++)
        if (isfinite(series_value(series, i)))
            values[count++] = series_value(series, i);
    if (count < FEWEST_BEFORE)
        return (Level){NAN, NAN};
    sort_reals(values, count);
    return (Level){values[count / 2], values[count - 1]};
}

/* NaN often ends a blow-up, and a Trainer logs it as 0. */
static int count_before_nan(const RunSeries *loss) {
    int end = loss->points.count;
    while (end && (!isfinite(series_value(loss, end - 1)) || series_value(loss, end - 1) == 0))
        end--;
    return end;
}

/* The first point from which on every loss is far above those before it; or NONE. */
static int find_leap(const RunSeries *loss, int end) {
    double first = series_value(loss, 0);
    double lowest = INFINITY;
    int leap = NONE;
    for (int i = end - 1; first > 0 && i >= FEWEST_BEFORE; i--) {
        lowest = fmin(lowest, series_value(loss, i));
        if (end - i < FEWEST_HIGH || series_value(loss, i - 1) >= lowest)
            continue;
        Level level = level_before(loss, i);
        bool is_high = level.usual > 0 && lowest > fmax(BLOWN * level.usual, level.highest);
        if (is_high && lowest - level.usual > OF_FIRST * first)
            leap = i;
    }
    return leap;
}

static bool is_climbing(const RunSeries *loss, int point) {
    Level level = level_before(loss, point);
    double value = series_value(loss, point);
    return value > level.highest && value > CLIMBING * level.usual;
}

BlowUp run_find_blow_up(const Run *run) {
    const RunSeries *loss = run_find_scalar(run, "loss");
    int end = loss ? count_before_nan(loss) : 0;
    int leap = end ? find_leap(loss, end) : NONE;
    if (leap == NONE)
        return (BlowUp){0};
    while (is_climbing(loss, leap - 1))
        leap--;
    int64_t step = step_of(run, loss, leap);
    /* A step's loss comes from the weights that the step before it left. */
    int64_t last_sound = MIN(step_of(run, loss, leap - 1), MAX(step, 1) - 2);
    return (BlowUp){true, step, last_sound, level_before(loss, leap).usual,
                    series_value(loss, end - 1)};
}

int run_find_rise_before(const Run *run, const RunSeries *series, int64_t step) {
    int end = series_point_from(run, series, run_place_of_step(run, step) + 1);
    for (int i = MAX(end - FEWEST_BEFORE, 1); i < end; i++) {
        double before = series_value(series, i - 1);
        if (before > 0 && series_value(series, i) >= 2 * before)
            return i;
    }
    return NONE;
}

void blow_up_describe(Text *text, const BlowUp *blow_up) {
    text_addf(text, "the loss blew up at step %s, from %s, and ended at %s",
              number_grouped(blow_up->step).text, number_rounded(blow_up->usual, 3).text,
              number_rounded(blow_up->last, 3).text);
}

/* Logarithms keep one stall from passing for a lasting change. */
static double log_of_time(const RunSeries *seconds, int point) {
    return log(fmin(fmax(series_value(seconds, point), 1e-6), 1e9));
}

/* The point that best divides those from `first` on into quick and slow ones; or NONE. */
static int find_division(const RunSeries *seconds, int first) {
    int end = seconds->points.count;
    double total = 0;
    for (int i = first; i < end; i++)
        total += log_of_time(seconds, i);
    double sum = 0;
    double best = 0;
    double best_rise = 0;
    int division = NONE;
    for (int i = first + 1; i < end; i++) {
        sum += log_of_time(seconds, i - 1);
        double rise = (total - sum) / (end - i) - sum / (i - first);
        double explained = rise * rise * (i - first) * (end - i);
        if (explained > best) {
            best = explained;
            best_rise = rise;
            division = i;
        }
    }
    bool lasts = division - first >= FEWEST_TIMED && end - division >= FEWEST_TIMED;
    return lasts && best_rise >= log(SLOWER) ? division : NONE;
}

static PhaseSplit mean_of(const Run *run, const RunSeries *seconds, int first, int end) {
    const RunPoint *points = seconds->points.items;
    PhaseSplit split = split_of_rows(run, points[first].row, points[end - 1].row + 1);
    if (split.steps)
        return split;
    RunExtremes all = series_extremes(seconds, first, end);
    return (PhaseSplit){.seconds = all.count ? all.sum / all.count : NAN};
}

/* The phase that took most of the added time, if one did. */
static int find_grown_phase(const PhaseSplit *before, const PhaseSplit *since) {
    for (Phase phase = 0; before->steps && since->steps && phase < PHASE_COUNT; phase++)
        if (since->phases[phase] - before->phases[phase] > (since->seconds - before->seconds) / 2)
            return (int)phase;
    return NONE;
}

Slowdown run_find_slowdown(const Run *run) {
    const RunSeries *seconds = run_find_scalar(run, "seconds");
    if (!seconds)
        return (Slowdown){0};
    int first = 1; /* the first step warms up, and thinned ones are the extremes */
    while (first < seconds->points.count && step_of(run, seconds, first) < run->thinned_before)
        first++;
    int division = find_division(seconds, first);
    if (division == NONE)
        return (Slowdown){0};
    PhaseSplit before = mean_of(run, seconds, first, division);
    PhaseSplit since = mean_of(run, seconds, division, seconds->points.count);
    bool is_slower = since.seconds >= SLOWER * before.seconds;
    if (!is_slower)
        return (Slowdown){0};
    return (Slowdown){true, step_of(run, seconds, division), before, since,
                      find_grown_phase(&before, &since)};
}

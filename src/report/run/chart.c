/* What a chart has in view, and how that moves. */
#include "report/run/chart.h"

#include <math.h>

enum { LEAST_SPAN = 8 };

/* The scalar. */

void chart_add_name(const Run *run, int series, Text *text) {
    if (series < run->scalars.count)
        text_add(text, run->scalars.items[series].name);
    else
        text_addf(text, "phases.%s", phase_names[series - run->scalars.count]);
}

static int series_named(const Run *run, const char *name) {
    Text own = {0};
    int found = NONE;
    for (int i = 0; name && found == NONE && i < run_series_count(run); i++) {
        text_clear(&own);
        chart_add_name(run, i, &own);
        if (run_series(run, i)->points.count && text_equal(text_string(&own), name))
            found = i;
    }
    text_free(&own);
    return found;
}

ChartOrder chart_order(const Run *run) {
    static const char *const foremost[] = {"loss", "grad_norm", "eval_loss", "tokens_per_second",
                                           NULL};
    ChartOrder order = {0};
    for (int rank = 0; rank < COUNT_OF(foremost); rank++)
        for (int i = 0; i < run->scalars.count; i++) {
            const RunSeries *scalar = &run->scalars.items[i];
            int own_rank = text_index(scalar->name, foremost);
            if (own_rank == (foremost[rank] ? rank : NONE) && scalar->points.count)
                order.items[order.count++] = i;
        }
    order.scalar_count = order.count;
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        if (run->phases[phase].points.count)
            order.items[order.count++] = run->scalars.count + (int)phase;
    return order;
}

int chart_series(const Chart *chart) {
    int series = series_named(chart->run, chart->scalar);
    if (series != NONE)
        return series;
    ChartOrder order = chart_order(chart->run);
    return order.count ? order.items[0] : NONE;
}

static void choose(Chart *chart, int series) {
    Text name = {0};
    chart_add_name(chart->run, series, &name);
    free(chart->scalar);
    chart->scalar = mem_string(text_string(&name));
    text_free(&name);
}

bool chart_choose(Chart *chart, const char *name, Error *error) {
    const Run *run = chart->run;
    int series = series_named(run, name);
    if (series != NONE) {
        choose(chart, series);
        return true;
    }
    Text names = {0};
    ChartOrder order = chart_order(run);
    for (int i = 0; i < order.count; i++) {
        text_add(&names, i ? ", " : "; it has ");
        chart_add_name(run, order.items[i], &names);
    }
    error_set(error, "the run has no scalar '%s'%s", name, text_string(&names));
    text_free(&names);
    return false;
}

void chart_choose_next(Chart *chart, int direction) {
    int series = chart_series(chart);
    ChartOrder order = chart_order(chart->run);
    for (int i = 0; i < order.count; i++)
        if (order.items[i] == series)
            choose(chart, order.items[(i + direction + order.count) % order.count]);
}

/* The view. */

static int snapshot_count(const Chart *chart) {
    return chart->model ? chart->model->snapshots.count : 0;
}

static double snapshot_place(const Chart *chart, int index) {
    return run_place_of_step(chart->run, chart->model->snapshots.items[index].step);
}

/* All steps and snapshots. */
static ChartView whole_view(const Chart *chart) {
    const Run *run = chart->run;
    double first = run->steps.count ? run_place(run, 0) : NAN;
    double last = run->steps.count ? run_place(run, run->steps.count - 1) : NAN;
    if (snapshot_count(chart)) {
        first = fmin(first, snapshot_place(chart, 0));
        last = fmax(last, snapshot_place(chart, snapshot_count(chart) - 1));
    }
    int dots = 2 * MAX(chart->width - CHART_GUTTER, 1);
    return isnan(first) ? (ChartView){0, 0, dots} : (ChartView){first, last - first, dots};
}

double chart_cursor(const Chart *chart) {
    ChartView whole = whole_view(chart);
    return chart->has_cursor ? chart->cursor : whole.start + whole.span;
}

ChartView chart_view(const Chart *chart) {
    ChartView view = whole_view(chart);
    if (chart->span > 0 && chart->span < view.span) {
        double latest_start = view.start + view.span - chart->span;
        view.start =
            chart->has_cursor ? CLAMP(chart->start, view.start, latest_start) : latest_start;
        view.span = chart->span;
    }
    view.span = fmax(view.span, 1);
    return view;
}

/* The first and the last step are each in the middle of a dot. */
double chart_place_of_dot(ChartView view, int dot) {
    return view.start + (dot - 0.5) * view.span / (view.dots - 1);
}

static double exact_column_of(ChartView view, double place) {
    return floor(((place - view.start) / view.span * (view.dots - 1) + 0.5) / 2);
}

int chart_column_of(ChartView view, double place) {
    double column = exact_column_of(view, place);
    if (!(column >= 0 && 2 * column <= view.dots))
        return NONE;
    int found = (int)column; /* rounding must not put a mark beside its step */
    if (place < chart_place_of_dot(view, 2 * found))
        found--;
    else if (place >= chart_place_of_dot(view, 2 * found + 2))
        found++;
    return found >= 0 && found < view.dots / 2 ? found : NONE;
}

/* Moving. */

static void go_to(Chart *chart, double place) {
    ChartView view = chart_view(chart);
    double margin = floor(view.span / 8);
    bool is_far = place < view.start - margin || place > view.start + view.span + margin;
    if (is_far)
        chart->start = round(place - view.span / 2);
    else
        chart->start = CLAMP(view.start, place + margin - view.span, place - margin);
    chart->cursor = place;
    chart->has_cursor = true;
}

/* The cursor stops at the scalar's points or, in a run without figures, at the snapshots. */

static int stop_count(const Chart *chart) {
    int series = chart_series(chart);
    return series == NONE ? snapshot_count(chart) : run_series(chart->run, series)->points.count;
}

static double stop_place(const Chart *chart, int stop) {
    int series = chart_series(chart);
    if (series == NONE)
        return snapshot_place(chart, stop);
    return run_place(chart->run, run_series(chart->run, series)->points.items[stop].row);
}

static int stop_from(const Chart *chart, double place) {
    int series = chart_series(chart);
    if (series != NONE)
        return series_point_from(chart->run, run_series(chart->run, series), place);
    int stop = 0;
    while (stop < snapshot_count(chart) && snapshot_place(chart, stop) < place)
        stop++;
    return stop;
}

static void go_near(Chart *chart, double place) {
    int count = stop_count(chart);
    if (!count)
        return;
    int stop = stop_from(chart, place);
    double before = stop_place(chart, MAX(stop - 1, 0));
    double after = stop_place(chart, MIN(stop, count - 1));
    go_to(chart, place - before < after - place ? before : after);
}

void chart_go_to_step(Chart *chart, int64_t step) {
    go_near(chart, run_place_of_step(chart->run, step));
}

void chart_go_to_start(Chart *chart) {
    go_near(chart, whole_view(chart).start);
}

/* The column may lie outside the view. False if it has no stop. */
static bool enter_column(Chart *chart, double column) {
    ChartView view = chart_view(chart);
    if (!(fabs(column) < 1e9))
        return false;
    int first = stop_from(chart, chart_place_of_dot(view, 2 * (int)column));
    int end = stop_from(chart, chart_place_of_dot(view, 2 * (int)column + 2));
    if (first >= end)
        return false;
    int series = chart_series(chart);
    if (series != NONE)
        first = series_outstanding(run_series(chart->run, series), first, end);
    go_to(chart, stop_place(chart, first));
    return true;
}

void chart_go_to_column(Chart *chart, int column) {
    if (!enter_column(chart, column))
        go_near(chart, chart_place_of_dot(chart_view(chart), 2 * column + 1));
}

void chart_move(Chart *chart, int columns) {
    int count = stop_count(chart);
    if (!count)
        return;
    ChartView view = chart_view(chart);
    int here = chart_column_of(view, chart_cursor(chart));
    int column = (here == NONE ? view.dots / 2 : here) + columns;
    int stop = columns > 0 ? stop_from(chart, chart_place_of_dot(view, 2 * column))
                           : stop_from(chart, chart_place_of_dot(view, 2 * column + 2)) - 1;
    if (stop == count) {
        chart->has_cursor = false; /* past the end it follows the run again */
        return;
    }
    double place = stop_place(chart, MAX(stop, 0));
    int found = chart_column_of(view, place);
    if (stop == NONE || !enter_column(chart, found == NONE ? exact_column_of(view, place) : found))
        go_to(chart, place);
}

bool chart_go_to_event(Chart *chart, int direction) {
    double *places = run_place_events(chart->run);
    double from = chart_cursor(chart);
    if (!chart->has_cursor) /* then all events lie ahead, whichever way it goes */
        from = direction > 0 ? -INFINITY : INFINITY;
    double nearest = NAN;
    for (int i = 0; i < chart->run->events.count; i++)
        if ((places[i] - from) * direction > 0)
            nearest = direction > 0 ? fmin(nearest, places[i]) : fmax(nearest, places[i]);
    free(places);
    if (!isnan(nearest))
        go_to(chart, nearest);
    return !isnan(nearest);
}

void chart_zoom(Chart *chart, double factor) {
    double span = fmax(round(chart_view(chart).span / factor), LEAST_SPAN);
    chart->start = round(chart_cursor(chart) - span / 2);
    chart->span = span < whole_view(chart).span ? span : 0;
}

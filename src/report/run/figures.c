/* A run's figures at the cursor of a chart. */
#include "report/run/figures.h"

#include "report/run/live.h"

#include <math.h>

enum { NAME_COLUMNS = 21, LEAST_SMALL_COLUMNS = 36, GAP = 3 }; /* the first has the figure too */

Digits figure_within(double number, int digits, int columns) {
    for (;; digits--) {
        Digits figure = number_rounded(number, digits);
        bool is_plain = fabs(number) >= 100 && fabs(number) < 999999;
        char *exponent = isfinite(number) ? strchr(figure.text, 'e') : NULL;
        if (exponent && is_plain)
            snprintf(figure.text, sizeof figure.text, "%.0f", number);
        else if (exponent)
            snprintf(exponent, 8, "e%d", (int)strtol(exponent + 1, NULL, 10) % 1000);
        if (digits <= 1 || text_columns(figure.text) <= columns)
            return figure;
    }
}

/* The point at the cursor, or else the last before it; NULL if there is none. */
static const RunPoint *point_at_cursor(const Chart *chart, const RunSeries *series) {
    int after = series_point_from(chart->run, series, chart_cursor(chart) + 0.5);
    return after ? &series->points.items[after - 1] : NULL;
}

static void add_scale(const Chart *chart, const RunSeries *series, Line *line) {
    ChartView view = chart_view(chart);
    int first = series_point_from(chart->run, series, view.start);
    int end = series_point_from(chart->run, series, view.start + view.span + 0.5);
    RunExtremes all = series_extremes(series, first, end);
    if (all.count && all.high <= 0)
        line_add_fact(line, STYLE_WARNING, "linear scale: no value is above 0");
    else if (all.count && all.low <= 0)
        line_add_fact(line, STYLE_WARNING, "log scale; 0 and less lie at the bottom");
    else
        line_add_fact(line, STYLE_DIM, "log scale");
}

void chart_add_heading(const Chart *chart, Line *line) {
    const Run *run = chart->run;
    int index = chart_series(chart);
    if (index == NONE)
        return;
    const RunSeries *series = run_series(run, index);
    const RunPoint *point = point_at_cursor(chart, series);
    Text name = {0};
    chart_add_name(run, index, &name);
    line_add_tail(line, STYLE_ACCENT, text_string(&name), MAX(chart->width / 3, 8));
    text_free(&name);
    if (point) {
        line_addf(line, isfinite(point->value) ? STYLE_BOLD : STYLE_ERROR, " %s",
                  number_rounded(point->value, 5).text);
        line_addf(line, STYLE_PLAIN, " at step %s",
                  number_grouped(run->steps.items[point->row]).text);
    }
    if (chart->logarithmic)
        add_scale(chart, series, line);
}

/* The other scalars, each with a sparkline of the steps in view. */

void smalls_add(Smalls *smalls, const char *name, const Series *series, Digits figure,
                double least_factor) {
    Small small = {name, *series, .figure = figure, .least_factor = least_factor};
    memcpy(small.lows, series->values, sizeof small.lows);
    small.style = isfinite(series->latest) ? STYLE_BOLD : STYLE_ERROR;
    vec_push(smalls, small);
}

static float narrowed(double value) {
    return (float)CLAMP(value, -1e38, 1e38);
}

/* A column without a step of its own repeats the one before it. */
static void fill_course(const Chart *chart, const RunSeries *scalar, int columns, Small *small) {
    ChartView view = chart_view(chart);
    int first = series_point_from(chart->run, scalar, view.start);
    for (int column = 1; column <= columns; column++) {
        double place = view.start + (view.span + 0.5) * column / columns;
        int end = series_point_from(chart->run, scalar, place);
        int from = end > first ? first : MAX(end - 1, 0);
        RunExtremes all = series_extremes(scalar, from, MAX(end, from + 1));
        bool is_finite = all.not_finite == NONE;
        small->lows[column - 1] = is_finite ? narrowed(all.low) : NAN;
        small->series.values[column - 1] = is_finite ? narrowed(all.high) : NAN;
        if (!end)
            small->blank_columns++;
        first = end;
    }
    small->series.count = columns;
}

static void add_scalar(const Chart *chart, const RunSeries *scalar, Smalls *smalls) {
    const RunPoint *point = point_at_cursor(chart, scalar);
    Small small = {.name = scalar->name, .scalar = scalar, .figure = {"-"}, .style = STYLE_DIM};
    if (point)
        small.figure = number_rounded(point->value, 5);
    if (point && run_place(chart->run, point->row) == chart_cursor(chart))
        small.style = isfinite(point->value) ? STYLE_BOLD : STYLE_ERROR;
    small.least_factor = text_equal(scalar->name, "seconds") ? 2 : 0;
    vec_push(smalls, small);
}

void smalls_add_scalars(Smalls *smalls, const Chart *chart, const char *skipped) {
    ChartOrder order = chart_order(chart->run);
    int shown = chart_series(chart);
    for (int i = 0; i < order.scalar_count; i++) {
        const RunSeries *scalar = run_series(chart->run, order.items[i]);
        if (order.items[i] != shown && !text_equal(scalar->name, skipped))
            add_scalar(chart, scalar, smalls);
    }
}

static void add_small(const Chart *chart, Small small, int width, Line *line) {
    int start = line->width;
    int figure_columns = text_columns(small.figure.text);
    int name_columns = MAX(NAME_COLUMNS, MIN(text_columns(small.name) + 1 + figure_columns, width));
    int columns = CLAMP(width - name_columns - 1, 0, SERIES_LENGTH);
    line_add_tail(line, STYLE_PLAIN, small.name, name_columns - 1 - figure_columns);
    line_add_right(line, small.style, small.figure.text, start + name_columns);
    line_space(line, 1);
    if (small.scalar)
        fill_course(chart, small.scalar, columns, &small);
    Sparkline sparkline = sparkline_of(&small.series, small.lows, columns, small.least_factor);
    for (int i = 0; i < small.blank_columns; i++)
        sparkline.heights[i] = -1;
    sparkline_add(line, STYLE_ACCENT, &sparkline);
}

static int smalls_across(const Smalls *smalls, int width) {
    return CLAMP((width + GAP) / (LEAST_SMALL_COLUMNS + GAP), 1, MAX(smalls->count, 2));
}

int smalls_rows(const Smalls *smalls, int width) {
    return (int)ceil_div(smalls->count, smalls_across(smalls, width));
}

/* Names and figures alone, as many as fit. */
static void draw_tightly(const Smalls *smalls, int width, Page *page, int rows) {
    Line *line = page_add(page);
    for (int i = 0; i < smalls->count; i++) {
        const Small *small = &smalls->items[i];
        int needed = GAP + text_columns(small->name) + 1 + text_columns(small->figure.text);
        int kept = rows == 1 && i + 1 < smalls->count ? (int)strlen(" · +00") : 0;
        bool is_full = line->width && line->width + needed + kept > width;
        if (is_full && rows == 1) {
            line_add_fact(line, STYLE_DIM, "+%d", smalls->count - i);
            return;
        }
        if (is_full) {
            line = page_add(page);
            rows--;
        }
        line_add_fact(line, STYLE_PLAIN, "%s ", small->name);
        line_add(line, small->style, small->figure.text);
    }
}

void smalls_draw(const Smalls *smalls, const Chart *chart, Page *page, int rows) {
    if (rows < 1)
        return;
    if (smalls_rows(smalls, chart->width) > rows) {
        draw_tightly(smalls, chart->width, page, rows);
        return;
    }
    int across = smalls_across(smalls, chart->width);
    int each = (chart->width + GAP) / across;
    Line *line = NULL;
    for (int i = 0; i < smalls->count; i++) {
        line = i % across ? line : page_add(page);
        line_pad(line, i % across * each);
        add_small(chart, smalls->items[i], each - GAP, line);
    }
}

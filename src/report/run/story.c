#include "report/run/story.h"

#include "base/map.h"
#include "report/run/figures.h"
#include "report/run/phases.h"
#include "report/run/verdict.h"

#include <math.h>

enum { PLOT_ROWS = 8, FIGURE_COLUMNS = 11, STEP_COLUMNS = 10, KIND_COLUMNS = 11 };
enum { EVENTS_AT_EACH_END = 6, LONGEST_NAME = 28 };

static void add_extent(const Chart *chart, Line *line) {
    const Run *run = chart->run;
    if (run->steps.count == 1)
        line_addf(line, STYLE_BOLD, "step %s", number_grouped(run->steps.items[0]).text);
    else if (run->steps.count)
        line_addf(line, STYLE_BOLD, "steps %s to %s", number_grouped(run->steps.items[0]).text,
                  number_grouped(*vec_last(&run->steps)).text);
    else
        line_add(line, STYLE_PLAIN, "no steps were logged");
    chart_add_legend(chart, line);
    if (run->thinned_before)
        line_add_fact(line, STYLE_DIM, "thinned before step %s",
                      number_grouped(run->thinned_before).text);
}

static void add_figure(const RunSeries *series, int point, Line *line) {
    double value = point == NONE ? NAN : series->points.items[point].value;
    Digits figure = point == NONE ? (Digits){"-"} : figure_within(value, 5, FIGURE_COLUMNS - 1);
    line_add_right(line, isfinite(value) || point == NONE ? STYLE_PLAIN : STYLE_ERROR, figure.text,
                   line->width + FIGURE_COLUMNS);
}

static void add_step(const Run *run, const RunSeries *series, int point, Line *line) {
    int end = line->width + STEP_COLUMNS;
    line_space(line, 1);
    if (point != NONE)
        line_add(line, STYLE_DIM,
                 number_grouped(run->steps.items[series->points.items[point].row]).text);
    line_pad(line, end);
}

static void add_scalar(const Run *run, const RunSeries *series, int name_columns, Line *line) {
    RunExtremes all = series_extremes(series, 0, series->points.count);
    line_add_tail(line, STYLE_BOLD, series->name, name_columns);
    line_pad(line, name_columns);
    add_figure(series, 0, line);
    add_figure(series, series->points.count - 1, line);
    add_figure(series, all.lowest, line);
    add_step(run, series, all.lowest, line);
    add_figure(series, all.highest, line);
    add_step(run, series, all.highest, line);
    line_trim(line);
}

static void add_scalars(const Run *run, Page *page) {
    int name_columns = (int)strlen("scalar");
    for (int i = 0; i < run->scalars.count; i++)
        name_columns = CLAMP(text_columns(run->scalars.items[i].name), name_columns, LONGEST_NAME);
    page_add(page);
    line_addf(page_add(page), STYLE_DIM, "%-*s%*s%*s%*s%-*s%*s at step", name_columns, "scalar",
              FIGURE_COLUMNS, "first", FIGURE_COLUMNS, "last", FIGURE_COLUMNS, "lowest",
              STEP_COLUMNS, " at step", FIGURE_COLUMNS, "highest");
    ChartOrder order = chart_order(run);
    for (int i = 0; i < order.scalar_count; i++)
        add_scalar(run, run_series(run, order.items[i]), name_columns, page_add(page));
}

static void add_event(const Run *run, int index, Line *line) {
    const RunEvent *event = &run->events.items[index];
    line_add_right(line, STYLE_BOLD, number_grouped(event->step).text, CHART_GUTTER);
    line_space(line, 2);
    int end = line->width + KIND_COLUMNS;
    if (run_event_continues(run, index))
        line_add(line, STYLE_DIM, "  up to");
    else
        run_event_add_kind(line, event);
    line_space(line, 1);
    line_pad(line, end);
    line_add(line, STYLE_PLAIN, event->text);
}

/* A spike that climbed for some steps is told by its first and its last. */
static void add_climb(const Run *run, int index, Page *page) {
    add_event(run, index, page_add(page));
    int last = index;
    while (run_event_continues(run, last + 1))
        last++;
    if (last > index)
        add_event(run, last, page_add(page));
}

/* Of many, the first and the last, and the first of each kind: a NaN is not lost among spikes. */
static bool is_listed(const char *kind, int place, int count, Map *seen) {
    bool is_first = map_get(seen, kind) == NONE;
    *map_at(seen, kind) = place;
    bool is_near_end = MIN(place, count - 1 - place) < EVENTS_AT_EACH_END;
    return count <= 3 * EVENTS_AT_EACH_END || is_near_end || is_first;
}

static void add_events(const Run *run, Page *page) {
    IntVec starts = {0};
    for (int i = 0; i < run->events.count; i++)
        if (!run_event_continues(run, i))
            vec_push(&starts, i);
    Map seen = {0};
    int skipped = 0;
    for (int i = 0; i < starts.count; i++) {
        if (!is_listed(run->events.items[starts.items[i]].kind, i, starts.count, &seen)) {
            skipped++;
            continue;
        }
        if (skipped)
            line_addf(page_add(page), STYLE_DIM, "%*s  … %s more; --events lists all", CHART_GUTTER,
                      "", number_grouped(skipped).text);
        skipped = 0;
        add_climb(run, starts.items[i], page);
    }
    vec_free(&starts);
    map_free(&seen);
}

static void add_chart(const Chart *chart, Page *page) {
    bool has_figures = chart_series(chart) != NONE;
    if (!has_figures && !(chart->model && chart->model->snapshots.count))
        return;
    page_add(page);
    if (has_figures) {
        chart_add_heading(chart, page_add(page));
        chart_add_plot(chart, page, PLOT_ROWS, false);
    }
    chart_add_axis(chart, page, false);
}

static void add_phases(const Chart *chart, Page *page) {
    PhaseSplit split = split_of_rows(chart->run, 0, chart->run->steps.count);
    if (split.steps)
        page_add(page);
    phases_add_lines(page, &split, NULL, chart->width, PHASES_LINES);
    if (split.steps && isnan(split.phases[PHASE_FORWARD]))
        line_add(
            page_add(page), STYLE_DIM,
            "data and forward are timed only when a module is called or, before Python 3.12, with a DataLoader");
}

static Page *finished(Page *page) {
    for (int i = 0; i < page->entries.count; i++)
        line_trim(&page->entries.items[i].line);
    outline_refresh(&page->outline);
    return page;
}

Page *run_story_new(const Chart *chart, const char *source) {
    const Run *run = chart->run;
    Page *page = page_new(NULL);
    add_extent(chart, page_add(page));
    add_chart(chart, page);
    add_phases(chart, page);
    if (run->scalars.count)
        add_scalars(run, page);
    if (run->events.count)
        page_add(page);
    add_events(run, page);
    verdict_add_lines(page, chart, source);
    return finished(page);
}

Page *run_events_new(const Run *run) {
    Page *page = page_new(NULL);
    for (int i = 0; i < run->events.count; i++)
        add_event(run, i, page_add(page));
    return finished(page);
}

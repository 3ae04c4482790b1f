/* What stands along a chart's axis: events, snapshots and the numbers of steps. */
#include "base/number.h"
#include "report/ruler.h"
#include "report/run/chart.h"
#include "source/run/run.h"

#include <math.h>

/* The gravest first: of several in one column, that one shows. */
static const struct Kind {
    const char *name, *mark, *noun;
    Style style;
} kinds[] = {
    {"nan", "×", "NaN", STYLE_ERROR},
    {"spike", "▲", "spike", STYLE_WARNING},
    {"stall", "■", "stall", STYLE_TYPE},
    {"resume", "►", "resume", STYLE_SHAPE},
    {"skipped", "○", "skipped step", STYLE_DTYPE},
    {"break", "●", "break", STYLE_BOLD},
    {NULL, "•", "other event", STYLE_BOLD},
};

enum { NO_KIND = COUNT_OF(kinds), LAST_COLOURED = 1, LABEL_GAP = 5 };

static int kind_of(const RunEvent *event) {
    int kind = 0;
    while (kinds[kind].name && !text_equal(kinds[kind].name, event->kind))
        kind++;
    return kind;
}

void run_event_add_kind(Line *line, const RunEvent *event) {
    const struct Kind *kind = &kinds[kind_of(event)];
    line_addf(line, kind->style, "%s %s", kind->mark, event->kind);
}

/* NO_KIND where a column has none. */
static int *gravest_by_column(const Chart *chart, ChartView view) {
    int *gravest = mem_array(int, view.dots / 2);
    for (int column = 0; column < view.dots / 2; column++)
        gravest[column] = NO_KIND;
    double *places = run_place_events(chart->run);
    for (int i = 0; i < chart->run->events.count; i++) {
        int column = chart_column_of(view, places[i]);
        if (column != NONE)
            gravest[column] = MIN(gravest[column], kind_of(&chart->run->events.items[i]));
    }
    free(places);
    return gravest;
}

Style *chart_column_styles(const Chart *chart) {
    ChartView view = chart_view(chart);
    int *gravest = gravest_by_column(chart, view);
    Style *styles = mem_array(Style, view.dots / 2);
    for (int column = 0; column < view.dots / 2; column++)
        if (gravest[column] <= LAST_COLOURED)
            styles[column] = kinds[gravest[column]].style;
    free(gravest);
    return styles;
}

/* The axis. */

typedef enum { MARK_NONE, MARK_TICK, MARK_SNAPSHOT, MARK_OPEN_SNAPSHOT } Mark;

static void mark_snapshots(const Chart *chart, ChartView view, Mark *marks) {
    const Model *model = chart->model;
    for (int i = 0; model && i < model->snapshots.count; i++) {
        double place = run_place_of_step(chart->run, model->snapshots.items[i].step);
        int column = chart_column_of(view, place);
        if (column != NONE && marks[column] != MARK_OPEN_SNAPSHOT)
            marks[column] = i == model->snapshot ? MARK_OPEN_SNAPSHOT : MARK_SNAPSHOT;
    }
}

/* Such that the labels stand apart. */
static double steps_between_ticks(const Chart *chart, ChartView view) {
    Digits widest = number_grouped(run_step_at(chart->run, view.start + view.span));
    double least = view.span / view.dots * 2 * (double)(MAX(strlen(widest.text), 3) + LABEL_GAP);
    return round_from(fmax(least, 1));
}

/* The place of a round step that is drawn in this column, or NaN. */
static double tick_in(const Chart *chart, ChartView view, int column, double between) {
    double first = ceil(chart_place_of_dot(view, 2 * column));
    double step = (double)run_step_at(chart->run, first);
    double place = first + ceil(step / between) * between - step;
    bool is_same_stretch = run_stretch_at(chart->run, place) == run_stretch_at(chart->run, first);
    return is_same_stretch && place < chart_place_of_dot(view, 2 * column + 2) ? place : NAN;
}

static int label_start(const Chart *chart, int column, Digits label) {
    int length = (int)strlen(label.text);
    return MIN(CHART_GUTTER + column - length / 2, chart->width - length);
}

/* The cursor's step has the first claim to the room. */
static void add_steps(const Chart *chart, ChartView view, int cursor, Mark *marks, Line *line) {
    Digits own = number_grouped(run_step_at(chart->run, chart_cursor(chart)));
    int own_start = label_start(chart, cursor, own);
    int own_end = own_start + (int)strlen(own.text);
    double between = steps_between_ticks(chart, view);
    line_add_right(line, STYLE_DIM, "step", CHART_GUTTER - 3);
    for (int column = 0; column < view.dots / 2; column++) {
        if (column == cursor) {
            line_pad(line, own_start);
            line_add(line, STYLE_BOLD, own.text);
        }
        double place = tick_in(chart, view, column, between);
        if (isnan(place))
            continue;
        Digits label = number_grouped(run_step_at(chart->run, place));
        int start = label_start(chart, column, label);
        int end = start + (int)strlen(label.text);
        bool meets_cursor = cursor != NONE && start <= own_end && end >= own_start;
        if (start <= line->width || meets_cursor)
            continue;
        line_pad(line, start);
        line_add(line, STYLE_DIM, label.text);
        marks[column] = MARK_TICK;
    }
}

void chart_add_axis(const Chart *chart, Page *page, bool shows_cursor) {
    static const struct {
        const char *glyph;
        Style style;
    } looks[] = {{"─", STYLE_DIM}, {"┬", STYLE_DIM}, {"◇", STYLE_GOOD}, {"◆", STYLE_GOOD}};
    ChartView view = chart_view(chart);
    int cursor = shows_cursor ? chart_column_of(view, chart_cursor(chart)) : NONE;
    Mark *marks = mem_array(Mark, view.dots / 2);
    int *gravest = gravest_by_column(chart, view);
    Line steps = {0};
    add_steps(chart, view, cursor, marks, &steps);
    mark_snapshots(chart, view, marks);
    Line *line = page_add(page);
    line_add_right(line, STYLE_DIM, "└", CHART_GUTTER);
    for (int column = 0; column < view.dots / 2; column++) {
        if (gravest[column] < NO_KIND)
            line_add(line, kinds[gravest[column]].style, kinds[gravest[column]].mark);
        else if (column == cursor && marks[column] < MARK_SNAPSHOT)
            line_add(line, STYLE_BOLD, "┼");
        else
            line_add(line, looks[marks[column]].style, looks[marks[column]].glyph);
    }
    line_add_line(page_add(page), &steps);
    line_free(&steps);
    free(gravest);
    free(marks);
}

/* In words. */

static void add_count(Line *line, Style style, const char *mark, int count, const char *noun) {
    if (!count)
        return;
    line_add_fact(line, style, "%s ", mark);
    line_add(line, STYLE_PLAIN, number_counted(count, noun).text);
}

void chart_add_legend(const Chart *chart, Line *line) {
    int counts[NO_KIND] = {0};
    for (int i = 0; i < chart->run->events.count; i++)
        if (!run_event_continues(chart->run, i))
            counts[kind_of(&chart->run->events.items[i])]++;
    for (int kind = 0; kind < NO_KIND; kind++)
        add_count(line, kinds[kind].style, kinds[kind].mark, counts[kind], kinds[kind].noun);
    if (chart->model)
        add_count(line, STYLE_GOOD, "◇", chart->model->snapshots.count,
                  source_has_checkpoints(chart->model) ? "checkpoint" : "snapshot");
}

static void add_events_at(const Chart *chart, double place, Line *line) {
    const Run *run = chart->run;
    double *places = run_place_events(run);
    for (int i = 0; i < run->events.count && line->width < chart->width; i++) {
        if (places[i] != place)
            continue;
        line_add_fact(line, STYLE_PLAIN, "%s", "");
        run_event_add_kind(line, &run->events.items[i]);
        line_addf(line, STYLE_PLAIN, ": %s", run->events.items[i].text);
    }
    free(places);
}

void chart_add_happenings(const Chart *chart, Line *line) {
    if (chart->has_cursor)
        add_events_at(chart, chart->cursor, line);
    if (!line->width)
        chart_add_legend(chart, line);
}

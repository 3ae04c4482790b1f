/* The curve of a chart, in Braille dots: two across a character, and four down. */
#include "base/unicode.h"
#include "report/ruler.h"
#include "report/run/figures.h"

#include <math.h>

enum { DOTS_DOWN = 4, DENSE_POINTS = 4 }; /* in a dot's width: from there on, a band and its mean */

typedef struct {
    uint8_t dots;
    bool has_mean;
} PlotCell;

typedef struct {
    const Run *run;
    const RunSeries *series;
    ChartView view;
    int rows, columns;
    bool logarithmic;
    double low, high; /* the values at the bottom and the top */
    PlotCell *cells;  /* from the bottom row */
    bool *not_finite; /* by column */
    bool *dense;
} Plot;

static double value_of(const Plot *plot, int point) {
    return series_value(plot->series, point);
}

static int point_of_dot(const Plot *plot, int dot) {
    return series_point_from(plot->run, plot->series, chart_place_of_dot(plot->view, dot));
}

/* The scale. */

/* A part that is wholly above zero, or wholly not, needs no closer look. */
static double least_positive(const RunSeries *series, int first, int end) {
    enum { FEW = 256 };
    double least = NAN;
    if (end - first <= FEW) {
        for (int at = first; at < end; at++)
            if (series_value(series, at) > 0)
                least = fmin(least, series_value(series, at));
        return least;
    }
    RunExtremes all = series_extremes(series, first, end);
    if (!all.count || all.high <= 0)
        return NAN;
    if (all.low > 0)
        return all.low;
    int middle = first + (end - first) / 2;
    return fmin(least_positive(series, first, middle), least_positive(series, middle, end));
}

/* A view that lies between two points shows the line that joins them. */
static bool find_scale(Plot *plot) {
    int first = point_of_dot(plot, 0);
    int end = point_of_dot(plot, plot->view.dots);
    if (end - first < 2) {
        first = MAX(first - 1, 0);
        end = MIN(end + 1, plot->series->points.count);
    }
    RunExtremes all = series_extremes(plot->series, first, end);
    if (!all.count)
        return false;
    plot->low = all.low;
    plot->high = all.high;
    plot->logarithmic = plot->logarithmic && plot->high > 0;
    if (plot->logarithmic && plot->low <= 0)
        plot->low = least_positive(plot->series, first, end);
    return true;
}

/* Halved, so that no difference overflows. */
static double scaled(const Plot *plot, double value) {
    return plot->logarithmic ? log(fmax(value, plot->low)) : value / 2;
}

/* In dots from the bottom. A point outside the view may lie beyond either edge. */
static double height_of(const Plot *plot, double value) {
    double range = scaled(plot, plot->high) - scaled(plot, plot->low);
    int top = plot->rows * DOTS_DOWN - 1;
    int middle = (plot->rows - 1) / 2 * DOTS_DOWN + 2;
    if (!(range > 0))
        return middle;
    double fraction = (scaled(plot, value) - scaled(plot, plot->low)) / range;
    return CLAMP(fraction, -1e6, 1e6) * top;
}

/* The dots. */

static void fill(Plot *plot, int dot, double from, double to) {
    static const uint8_t bits[2][DOTS_DOWN] = {{0x40, 0x04, 0x02, 0x01}, {0x80, 0x20, 0x10, 0x08}};
    int lowest = (int)MAX(round(MIN(from, to)), 0);
    int highest = (int)MIN(round(MAX(from, to)), plot->rows * DOTS_DOWN - 1);
    for (int y = lowest; y <= highest; y++)
        plot->cells[y / DOTS_DOWN * plot->columns + dot / 2].dots |= bits[dot % 2][y % DOTS_DOWN];
}

static double dot_of_point(const Plot *plot, int point) {
    double place = run_place(plot->run, plot->series->points.items[point].row);
    return (place - plot->view.start) / plot->view.span * (plot->view.dots - 1);
}

/* The part within this dot's width of the line from the point before `point` to it. */
static void join(Plot *plot, int dot, int point) {
    if (point < 1 || point >= plot->series->points.count)
        return;
    if (!isfinite(value_of(plot, point - 1)) || !isfinite(value_of(plot, point)))
        return;
    double left = dot_of_point(plot, point - 1);
    double across = dot_of_point(plot, point) - left;
    double from = height_of(plot, value_of(plot, point - 1));
    double rise = height_of(plot, value_of(plot, point)) - from;
    if (!(across > 0))
        return;
    double enters = CLAMP((dot - 0.5 - left) / across, 0, 1);
    double leaves = CLAMP((dot + 0.5 - left) / across, 0, 1);
    bool is_shallow = fabs(rise * (leaves - enters)) <= 1; /* then one dot makes a finer line */
    if (is_shallow) {
        enters = CLAMP((dot - left) / across, 0, 1);
        leaves = enters;
    }
    fill(plot, dot, from + rise * enters, from + rise * leaves);
}

static void draw_dot(Plot *plot, int dot, int first, int end) {
    RunExtremes all = series_extremes(plot->series, first, end);
    join(plot, dot, first);
    if (end > first)
        join(plot, dot, end);
    if (all.not_finite != NONE)
        plot->not_finite[dot / 2] = true;
    if (!all.count)
        return;
    fill(plot, dot, height_of(plot, all.low), height_of(plot, all.high));
    int mean_row = (int)floor(round(height_of(plot, all.sum / all.count)) / DOTS_DOWN);
    plot->cells[CLAMP(mean_row, 0, plot->rows - 1) * plot->columns + dot / 2].has_mean = true;
    if (all.count >= DENSE_POINTS)
        plot->dense[dot / 2] = true;
}

/* The labels: the extremes, and between them round values. */

static double value_at(const Plot *plot, double height) {
    double fraction = height / (plot->rows * DOTS_DOWN - 1);
    double between = scaled(plot, plot->low) * (1 - fraction) + scaled(plot, plot->high) * fraction;
    return plot->logarithmic ? exp(between) : between * 2;
}

/* The round value that this row holds, or NaN. They are some rows apart, so it holds one at most.
 */
static double tick_in(const Plot *plot, int row) {
    double low = value_at(plot, row * DOTS_DOWN - 0.5);
    double high = value_at(plot, (row + 1) * DOTS_DOWN - 0.5);
    double ticks = plot->rows / (plot->rows > 12 ? 2.5 : 2);
    double decades = plot->logarithmic ? log10(plot->high) - log10(plot->low) : 0;
    double tick;
    if (decades < 0.6) {
        double unit = round_from(plot->high / ticks - plot->low / ticks);
        tick = ceil(low / unit) * unit + 0.0; /* which makes -0 a 0 */
    } else if (4.5 * decades <= plot->rows) { /* room for 1, 2 and 5 */
        tick = round_from(low);
    } else {
        double unit = ceil(decades / ticks);
        tick = pow(10, ceil(log10(low) / unit) * unit);
    }
    return tick < high ? tick : NAN;
}

/* With enough digits to tell the top from the bottom, if the gutter has room for them. */
static Digits label_of(const Plot *plot, double value) {
    double size = fmax(fabs(plot->low), fabs(plot->high));
    double needed = plot->high > plot->low ? log10(size / (plot->high - plot->low)) + 2.5 : 3;
    return figure_within(value, (int)CLAMP(needed, 3, 7), CHART_GUTTER - 2);
}

static void add_label(const Plot *plot, int row, Line *line) {
    double value = NAN;
    if (!(plot->high > plot->low))
        value = row == (plot->rows - 1) / 2 ? plot->high : NAN;
    else if (row == plot->rows - 1)
        value = plot->high;
    else if (row == 0)
        value = plot->low;
    else
        value = tick_in(plot, row);
    line_add_right(line, STYLE_DIM, isnan(value) ? "" : label_of(plot, value).text,
                   CHART_GUTTER - 2);
    line_add(line, STYLE_DIM, isnan(value) ? " │" : " ┤");
}

/* The lines. */

/* By which halves of the character have dots. */
static const char *ascii_for(uint8_t dots) {
    enum { UPPER = 0x1b, TOP = 0x09, BOTTOM = 0xc0 };
    if (!(dots & UPPER))
        return ".";
    if (!(dots & ~UPPER))
        return "'";
    return dots & TOP && dots & BOTTOM ? "#" : ":";
}

static void add_dots(Line *line, Style style, uint8_t dots) {
    char braille[] = {'\xe2', (char)(0xa0 | dots >> 6), (char)(0x80 | (dots & 0x3f)), '\0'};
    line_add(line, style, unicode_available() ? braille : ascii_for(dots));
}

static void add_row(const Plot *plot, int row, const Style *events, int cursor, Line *line) {
    add_label(plot, row, line);
    for (int column = 0; column < plot->columns; column++) {
        PlotCell cell = plot->cells[row * plot->columns + column];
        Style style = plot->dense[column] && !cell.has_mean ? STYLE_FROZEN : STYLE_ACCENT;
        if (column == cursor)
            style = STYLE_BOLD;
        else if (events[column] != STYLE_PLAIN)
            style = events[column];
        bool is_free = row == plot->rows - 1 && !cell.dots;
        bool is_under_peak = row == plot->rows - 2 && /* which a mark must not hide */
                             plot->cells[(row + 1) * plot->columns + column].dots;
        if (plot->not_finite[column] && (is_free || is_under_peak))
            line_add(line, STYLE_ERROR, "×");
        else if (cell.dots)
            add_dots(line, style, cell.dots);
        else
            line_add(line, STYLE_DIM, column == cursor ? "┊" : " ");
    }
}

static void draw_series(Plot *plot) {
    bool has_scale = find_scale(plot);
    int first = point_of_dot(plot, 0);
    for (int dot = 0; dot < plot->view.dots; dot++) {
        int end = point_of_dot(plot, dot + 1);
        if (has_scale)
            draw_dot(plot, dot, first, end);
        else if (end > first)
            plot->not_finite[dot / 2] = true;
        first = end;
    }
}

void chart_add_plot(const Chart *chart, Page *page, int rows, bool shows_cursor) {
    int series = chart_series(chart);
    Plot plot = {.run = chart->run,
                 .view = chart_view(chart),
                 .rows = rows,
                 .logarithmic = chart->logarithmic,
                 .low = NAN,
                 .high = NAN};
    if (rows < 1)
        return;
    plot.columns = plot.view.dots / 2;
    plot.cells = mem_array(PlotCell, (size_t)rows * plot.columns);
    plot.not_finite = mem_array(bool, plot.columns);
    plot.dense = mem_array(bool, plot.columns);
    if (series != NONE) {
        plot.series = run_series(chart->run, series);
        draw_series(&plot);
    }
    Style *events = chart_column_styles(chart);
    int cursor = shows_cursor ? chart_column_of(plot.view, chart_cursor(chart)) : NONE;
    for (int row = rows - 1; row >= 0; row--)
        add_row(&plot, row, events, cursor, page_add(page));
    free(events);
    free(plot.cells);
    free(plot.not_finite);
    free(plot.dense);
}

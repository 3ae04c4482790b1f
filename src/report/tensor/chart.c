#include "report/tensor/chart.h"

#include "report/ruler.h"
#include "report/summary/stats.h"

#include <math.h>

enum { GUTTER = 8, WIDEST_BAR = 8, FEWEST_BAR_ROWS = 3, AIRY_FROM_ROWS = 12 };
enum { LABEL_ROWS = 4, TICK_COLUMNS = 12 };

static const double trimmed_tails[CHART_TRIMS] = {0, 1e-5, 1e-4, 1e-3, 0.01, 0.05};

/* With less room, those of the highest rank are left out. */
static const struct {
    const char *title;
    double fraction;
    int rank;
} marks[] = {
    {"min", 0, 0},    {"0.01%", 1e-4, 5}, {"0.1%", 1e-3, 3},   {"1%", 0.01, 1},
    {"5%", 0.05, 4},  {"25%", 0.25, 2},   {"median", 0.5, 0},  {"75%", 0.75, 2},
    {"95%", 0.95, 4}, {"99%", 0.99, 1},   {"99.9%", 0.999, 3}, {"99.99%", 0.9999, 5},
    {"max", 1, 0},
};

static int fill_bins(const Chart *chart, int most) {
    const Histogram *histogram = chart->histogram;
    Scale scale = chart->options.scale;
    double tail = trimmed_tails[chart->options.trim];
    if (!tail)
        return histogram_bins(histogram, scale, chart->bins, most);
    double low = histogram_percentile(histogram, tail).value;
    double high = histogram_percentile(histogram, 1 - tail).value;
    return histogram_bins_between(histogram, scale, scale == SCALE_LOG ? 0 : low,
                                  scale == SCALE_LOG ? fmax(-low, high) : high, chart->bins, most);
}

Chart chart_new(const Histogram *histogram, ChartOptions options, int width) {
    int room = MAX(width - GUTTER - 1, 1);
    Chart chart = {histogram, options, width, mem_array(Bin, room), .left = GUTTER};
    /* Few values in many bins would show no shape. */
    double enough = fmax(2 * sqrt((double)stats_finite(histogram_stats(histogram))), 8);
    chart.count = fill_bins(&chart, MAX(room / (int)ceil(room / enough), 1));
    chart.bar_width = MIN(room / MAX(chart.count, 1), WIDEST_BAR);
    for (int i = 0; i < chart.count; i++) {
        chart.tallest = MAX(chart.tallest, chart.bins[i].count);
        chart.total += chart.bins[i].count;
    }
    return chart;
}

void chart_free(Chart *chart) {
    free(chart->bins);
    *chart = (Chart){0};
}

static void add_count(Line *line, Style style, int64_t count, const char *what) {
    if (count)
        line_add_fact(line, style, "%s %s", number_grouped(count).text, what);
}

static void add_summary(const Chart *chart, Line *line) {
    const Stats *stats = histogram_stats(chart->histogram);
    line_add(line, STYLE_BOLD, number_counted(stats->count, "value").text);
    add_count(line, STYLE_ERROR, stats->nan, "NaN");
    add_count(line, STYLE_ERROR, stats->inf, "Inf");
    if (stats->zeros)
        line_add_fact(line, STYLE_PLAIN, "%s", number_counted(stats->zeros, "zero").text);
    const char *names[] = {"mean", "std", "L2"};
    const double figures[] = {stats->mean, stats->std, stats->l2};
    for (int i = 0; i < COUNT_OF(names); i++) {
        line_add_fact(line, STYLE_DIM, "%s ", names[i]);
        line_add(line, STYLE_PLAIN, stats_figure(figures[i]).text);
    }
}

static void add_scales(const Chart *chart, Line *line) {
    const Stats *stats = histogram_stats(chart->histogram);
    bool logarithmic = chart->options.scale == SCALE_LOG;
    if (logarithmic)
        line_add_fact(line, STYLE_ACCENT, "log of magnitudes%s", stats->zeros ? ", no zeros" : "");
    if (chart->options.log_counts)
        line_add_fact(line, STYLE_ACCENT, "log counts");
    add_count(line, STYLE_ACCENT,
              stats_finite(stats) - (logarithmic ? stats->zeros : 0) - chart->total,
              "in the tails left out");
}

static double height_of(const Chart *chart, int64_t count) {
    if (!count)
        return 0;
    return chart->options.log_counts ? log1p((double)count) / log1p((double)chart->tallest)
                                     : (double)count / (double)chart->tallest;
}

/* A label is the count of a bar that fills its row. Any count but zero shows. */
static void add_bars(const Chart *chart, int cursor, int row, int rows, Line *line) {
    double part = (double)(rows - row) / rows;
    double tallest = (double)chart->tallest;
    double count = round(chart->options.log_counts ? expm1(part * log1p(tallest)) : part * tallest);
    bool labelled = !row || (row % LABEL_ROWS == 0 && chart->tallest >= rows && count);
    if (labelled)
        line_add_right(
            line, STYLE_DIM,
            (chart->tallest < 1e5 ? number_grouped((int64_t)count) : number_scaled(count)).text,
            GUTTER - 2);
    line_add_right(line, STYLE_DIM, labelled ? "┤" : "│", GUTTER);
    for (int i = 0; i < chart->count; i++) {
        double fill = height_of(chart, chart->bins[i].count) * rows - (rows - 1 - row);
        int width = chart->bar_width - (chart->bar_width > 2);
        for (int column = 0; column < width; column++)
            line_add_level(line, i == cursor ? STYLE_WARNING : STYLE_ACCENT, fill);
        line_space(line, chart->bar_width - width);
    }
}

/* The column of the bars at which a value lies, or NONE. */
static int column_of(const Chart *chart, double value) {
    for (int i = 0; i < chart->count; i++) {
        Bin bin = chart->bins[i];
        if (value >= bin.low &&
            (value < bin.high || (i == chart->count - 1 && value == bin.high))) {
            double part =
                bin.low < value ? (value / 2 - bin.low / 2) / (bin.high / 2 - bin.low / 2) : 0;
            return i * chart->bar_width + (int)fmin(part * chart->bar_width, chart->bar_width - 1);
        }
    }
    return NONE;
}

typedef VEC(double) Ticks;

/* Round values, or powers of ten; failing that, the ends. */
static Ticks choose_ticks(const Chart *chart) {
    double low = chart->bins[0].low;
    double high = chart->bins[chart->count - 1].high;
    int most = MAX(chart->count * chart->bar_width / TICK_COLUMNS, 2);
    bool powers = chart->options.scale == SCALE_LOG && high / low >= 100;
    double from = powers ? log10(low) : low;
    double to = powers ? log10(high) : high;
    double step = powers ? ceil((to - from) / most) : round_from(to / most - from / most);
    Ticks ticks = {0};
    for (int i = 0; i <= most && step > 0; i++) {
        double tick = (ceil(from / step) + i) * step;
        if (tick <= to)
            vec_push(&ticks, powers ? pow(10, tick) : tick);
    }
    if (ticks.count < 2) {
        ticks.count = 0;
        vec_push(&ticks, low);
        vec_push(&ticks, high);
    }
    return ticks;
}

/* With as many digits as tell values apart that differ by `gap`. */
static Digits edge_text(double value, double gap) {
    double digits = gap > 0 && value != 0 ? ceil(log10(fabs(value)) - log10(gap)) + 2 : 9;
    return number_rounded(value == 0 ? 0 : value, (int)fmin(fmax(digits, 4), 17));
}

static void add_axis(const Chart *chart, int cursor, Page *page) {
    Ticks ticks = choose_ticks(chart);
    Ruler ruler = ruler_new(GUTTER, chart->count * chart->bar_width, chart->width);
    for (int i = 0; i < ticks.count; i++) {
        int column = column_of(chart, ticks.items[i]);
        Digits label = edge_text(ticks.items[i], ticks.items[1] - ticks.items[0]);
        if (chart->options.scale == SCALE_LOG && ticks.items[1] >= 5 * ticks.items[0])
            label = number_rounded(ticks.items[i], 4);
        bool repeats_first = i && ticks.items[i] == ticks.items[0];
        if (column != NONE && !repeats_first)
            ruler_add_tick(&ruler, column, label.text);
    }
    ruler_finish(&ruler, cursor * chart->bar_width + (chart->bar_width - 1) / 2, page);
    vec_free(&ticks);
}

static void add_bin(const Chart *chart, int cursor, Line *line) {
    Bin bin = chart->bins[cursor];
    double gap = bin.high - bin.low;
    int64_t finite = stats_finite(histogram_stats(chart->histogram));
    line_addf(line, STYLE_SHAPE, "[%s, %s%c  ", edge_text(bin.low, gap).text,
              edge_text(bin.high, gap).text, cursor == chart->count - 1 ? ']' : ')');
    line_add(line, STYLE_BOLD, number_counted(bin.count, "value").text);
    line_add_fact(line, STYLE_PLAIN, "%s", number_percent((double)bin.count / (double)finite).text);
}

static void add_percentiles(const Chart *chart, Page *page) {
    const Stats *stats = histogram_stats(chart->histogram);
    Digits figures[COUNT_OF(marks)];
    int widths[COUNT_OF(marks)];
    int by_rank[COUNT_OF(marks)] = {0};
    for (int i = 0; i < COUNT_OF(marks); i++) {
        Percentile found = histogram_percentile(chart->histogram, marks[i].fraction);
        /* Noise on top of a large value needs more digits. */
        bool narrow = stats->max - stats->min < 0.01 * fabs(stats->max);
        Digits digits =
            narrow ? edge_text(found.value, stats->max - stats->min) : stats_figure(found.value);
        snprintf(figures[i].text, sizeof figures[i].text, "%s%.40s", found.exact ? "" : "≈",
                 digits.text);
        widths[i] = MAX(text_columns(figures[i].text), (int)strlen(marks[i].title)) + 2;
        by_rank[marks[i].rank] += widths[i];
    }
    int rank = 0;
    for (int used = by_rank[0]; by_rank[rank + 1] && used + by_rank[rank + 1] <= chart->width + 1;)
        used += by_rank[++rank];
    for (int row = 0; row < 2; row++) {
        Line *line = page_add(page);
        for (int i = 0, column = 0; i < COUNT_OF(marks); i++)
            if (marks[i].rank <= rank) {
                line_add_right(line, row ? STYLE_PLAIN : STYLE_DIM,
                               row ? figures[i].text : marks[i].title, column + widths[i] - 2);
                column += widths[i];
            }
    }
}

/* Takes rows from the bars, if they can spare them. */
static bool spare(int *bar_rows, int rows) {
    bool enough = *bar_rows - rows >= FEWEST_BAR_ROWS;
    *bar_rows -= enough ? rows : 0;
    return enough;
}

Page *chart_page(const Chart *chart, int cursor, int height) {
    Page *page = page_new(NULL);
    int rows = height;
    bool axis = spare(&rows, 2);
    bool bin = spare(&rows, 1);
    bool summary = spare(&rows, 2);
    bool percentiles = spare(&rows, 2);
    bool airy = rows > AIRY_FROM_ROWS && spare(&rows, 1);
    if (summary || !chart->count) {
        add_summary(chart, page_add(page));
        add_scales(chart, page_add(page));
    }
    if (!chart->count) {
        line_add(page_add(page), STYLE_DIM, "There are no values to count.");
        return page;
    }
    for (int row = 0; row < rows; row++)
        add_bars(chart, cursor, row, rows, page_add(page));
    if (axis)
        add_axis(chart, cursor, page);
    if (bin)
        add_bin(chart, cursor, page_add(page));
    if (airy)
        page_add(page);
    if (percentiles)
        add_percentiles(chart, page);
    return page;
}

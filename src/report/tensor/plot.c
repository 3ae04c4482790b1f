#include "report/tensor/plot.h"

#include "report/describe.h"
#include "report/ruler.h"
#include "report/summary/stats.h"
#include "report/tensor/labels.h"

#include <math.h>

enum { FEWEST_BAR_ROWS = 2, TICK_COLUMNS = 12 };

static const char *const gauge_names[GAUGES] = {"largest magnitude", "RMS"};

int plot_room(int width) {
    return MAX(width - PLOT_GUTTER - 1, 1);
}

static int end_of_bar(const Plot *plot, int bar) {
    return MIN((bar + 1) * plot->per, plot->profile->count);
}

int plot_bar_leader(const Plot *plot, int bar) {
    return profile_leader(plot->profile, plot->gauge, bar * plot->per, end_of_bar(plot, bar));
}

static const char *noun_of(const Plot *plot) {
    const Profile *profile = plot->profile;
    if (plot->selection->array->rank < 2)
        return "element";
    if (plot->selection->array->rank > 2)
        return "channel";
    return profile->axis ? "column" : "row";
}

/* "447", "447 (head 6)", or "800-803" for a band of several. */
static void add_band_name(const Plot *plot, int band, Style style, Line *line) {
    const Profile *profile = plot->profile;
    int64_t index = band * profile->per;
    line_addf(line, style, "%lld", (long long)index);
    if (profile->per > 1) {
        line_addf(line, style, "-%lld", (long long)MIN(index + profile->per, profile->length) - 1);
        return;
    }
    Text label = {0};
    if (labels_add(&label, plot->selection->meanings, profile->axis, index))
        line_addf(line, STYLE_TYPE, " (%s)", text_string(&label));
    text_free(&label);
}

static void add_summary(const Plot *plot, Line *line) {
    const Profile *profile = plot->profile;
    line_add(line, STYLE_BOLD, number_counted(profile->length, noun_of(plot)).text);
    if (plot->selection->array->rank > 2)
        line_addf(line, STYLE_PLAIN, " on axis %d", profile->axis);
    if (profile->per > 1)
        line_add_fact(line, STYLE_WARNING, "measured in groups of %s",
                      number_grouped(profile->per).text);
    if (profile->broken)
        line_add_fact(line, STYLE_ERROR, "%s with NaN or Inf (!)",
                      number_grouped(profile->broken).text);
    if (plot->per > 1)
        line_add_fact(line, STYLE_DIM, "a bar is the largest of %s",
                      number_grouped(plot->per).text);
}

/* Of the finite values, wherever they are. NONE if there are none. */
static int find_peak(const Profile *profile, Gauge gauge) {
    if (!profile->broken)
        return profile->leaders[gauge][0];
    int peak = NONE;
    double most = -1;
    for (int band = 0; band < profile->count; band++)
        if (band_figure(&profile->bands[band], gauge) > most) {
            most = band_figure(&profile->bands[band], gauge);
            peak = band;
        }
    return peak;
}

static void add_title(const Plot *plot, Gauge gauge, Line *line) {
    const Profile *profile = plot->profile;
    int peak = find_peak(profile, gauge);
    line_add(line, gauge == plot->gauge ? STYLE_ACCENT : STYLE_DIM, gauge_names[gauge]);
    if (peak == NONE)
        return;
    double figure = band_figure(&profile->bands[peak], gauge);
    line_addf(line, STYLE_PLAIN, "  peak %s in %s ", stats_figure(figure).text, noun_of(plot));
    add_band_name(plot, peak, STYLE_BOLD, line);
    double times = figure / profile->medians[gauge];
    if (isfinite(times) && profile->count > 1)
        line_addf(line, STYLE_PLAIN, ", %s× the median",
                  number_rounded(times, times < 100 ? 3 : 4).text);
}

typedef struct {
    double height;
    bool broken;
} Bar;

/* Returns the height of the tallest. */
static double fill_bars(const Plot *plot, Gauge gauge, Bar *bars) {
    double tallest = 0;
    for (int i = 0; i < plot->bars; i++) {
        int bar = plot->first / plot->per + i;
        for (int at = bar * plot->per; at < end_of_bar(plot, bar); at++) {
            const Band *band = &plot->profile->bands[at];
            bars[i].height = fmax(bars[i].height, band_figure(band, gauge));
            bars[i].broken |= band->broken > 0;
        }
        tallest = fmax(tallest, bars[i].height);
    }
    return tallest;
}

static int cursor_bar(const Plot *plot) {
    return (plot->cursor - plot->first) / plot->per;
}

static void add_bar(const Plot *plot, Bar bar, Style style, double fill, Line *line) {
    int width = plot->bar_width > 2 ? plot->bar_width - 1 : plot->bar_width;
    for (int column = 0; column < width; column++)
        if (bar.broken)
            line_add(line, STYLE_ERROR, "!");
        else
            line_add_level(line, style, fill);
    line_space(line, plot->bar_width - width);
}

static void add_chart(const Plot *plot, Gauge gauge, int rows, Page *page) {
    Bar *bars = mem_array(Bar, plot->bars);
    double tallest = fill_bars(plot, gauge, bars);
    for (int row = 0; row < rows; row++) {
        Line *line = page_add(page);
        if (!row)
            line_add_right(line, STYLE_DIM, stats_figure(tallest).text, PLOT_GUTTER - 2);
        line_add_right(line, STYLE_DIM, row ? "│" : "┤", PLOT_GUTTER);
        for (int i = 0; i < plot->bars; i++) {
            double fill = tallest > 0 ? bars[i].height / tallest * rows - (rows - 1 - row) : 0;
            add_bar(plot, bars[i], i == cursor_bar(plot) ? STYLE_WARNING : STYLE_ACCENT, fill,
                    line);
        }
    }
    free(bars);
}

static void add_axis(const Plot *plot, Page *page) {
    int middle = (plot->bar_width - 1) / 2;
    int64_t in_bar = plot->per * plot->profile->per;
    int64_t start = plot->first * plot->profile->per;
    int64_t end = MIN(start + plot->bars * in_bar, plot->profile->length);
    int64_t step = (int64_t)round_from(fmax((double)in_bar * TICK_COLUMNS / plot->bar_width, 1));
    Ruler ruler = ruler_new(PLOT_GUTTER, plot->bars * plot->bar_width, plot->width);
    for (int64_t index = ceil_div(start, step) * step; index < end; index += step) {
        int column = (int)((index - start) / in_bar) * plot->bar_width + middle;
        ruler_add_tick(&ruler, column, number_grouped(index).text);
    }
    ruler_finish(&ruler, cursor_bar(plot) * plot->bar_width + middle, page);
}

static void add_cursor(const Plot *plot, Line *line) {
    const Band *band = &plot->profile->bands[plot->cursor];
    Text position = {0};
    describe_position(&position, plot->selection->array, band_position(band));
    line_addf(line, STYLE_SHAPE, "%s ", noun_of(plot));
    add_band_name(plot, plot->cursor, STYLE_SHAPE, line);
    if (band->broken)
        line_addf(line, STYLE_ERROR, "  %s NaN or Inf, from %s", number_grouped(band->broken).text,
                  text_string(&position));
    line_add(line, STYLE_DIM, "  largest ");
    line_add(line, STYLE_BOLD, stats_figure(band_figure(band, GAUGE_LARGEST)).text);
    if (!band->broken)
        line_addf(line, STYLE_PLAIN, " at %s", text_string(&position));
    line_add(line, STYLE_DIM, "  RMS ");
    line_add(line, STYLE_BOLD, stats_figure(band_figure(band, GAUGE_RMS)).text);
    text_free(&position);
}

/* As many as fit whole. */
static void add_leaders(const Plot *plot, Line *line) {
    const int *leaders = plot->profile->leaders[plot->gauge];
    line_addf(line, STYLE_DIM, "by %s:", gauge_names[plot->gauge]);
    Line one = {0};
    for (int i = 0; i < PROFILE_LEADERS && leaders[i] != NONE; i++) {
        line_clear(&one);
        line_add(&one, STYLE_DIM, i ? ", " : " ");
        add_band_name(plot, leaders[i], leaders[i] == plot->cursor ? STYLE_WARNING : STYLE_PLAIN,
                      &one);
        if (line->width + one.width > plot->width)
            break;
        line_add_line(line, &one);
    }
    line_free(&one);
}

/* Takes rows from the bars, if they can spare them. */
static bool spare(int *bar_rows, int rows) {
    bool enough = *bar_rows - rows >= GAUGES * FEWEST_BAR_ROWS;
    if (enough)
        *bar_rows -= rows;
    return enough;
}

Page *plot_page(const Plot *plot, int height) {
    Page *page = page_new(NULL);
    int rows = height - GAUGES; /* their titles */
    bool cursor = spare(&rows, 1);
    bool axis = spare(&rows, 2);
    bool summary = spare(&rows, 1);
    bool leaders = spare(&rows, 1);
    if (summary)
        add_summary(plot, page_add(page));
    add_title(plot, GAUGE_LARGEST, page_add(page));
    add_chart(plot, GAUGE_LARGEST, rows - rows / 2, page);
    add_title(plot, GAUGE_RMS, page_add(page));
    add_chart(plot, GAUGE_RMS, rows / 2, page);
    if (axis)
        add_axis(plot, page);
    if (cursor)
        add_cursor(plot, page_add(page));
    if (leaders)
        add_leaders(plot, page_add(page));
    return page;
}

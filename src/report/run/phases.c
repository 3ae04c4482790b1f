#include "report/run/phases.h"

#include <math.h>

/* The time that no known phase accounts for is drawn as one more. */
enum { UNKNOWN = PHASE_COUNT, PARTS, LEAST_BAR = 10, SHORT_LEGEND = 46, TOTAL_COLUMNS = 30 };

static const double SLOW_LOADER = 0.25; /* of a step */

/* Each has a shade of its own, for a pipe or a terminal without colours. */
static const struct {
    const char *glyph;
    Style style;
} looks[PARTS] = {
    [PHASE_DATA] = {"█", STYLE_LANE + 1},     [PHASE_FORWARD] = {"▓", STYLE_LANE},
    [PHASE_BACKWARD] = {"▒", STYLE_LANE + 2}, [PHASE_OPTIMIZER] = {"░", STYLE_LANE + 3},
    [PHASE_OTHER] = {"─", STYLE_DIM},         [UNKNOWN] = {"?", STYLE_DIM},
};

Style phase_style(Phase phase) {
    return looks[phase].style;
}

/* In host time, data may well be the wait for the GPU in loss.item(). */
bool phases_wait_for_data(const PhaseSplit *split) {
    return split->steps && !split->host_time &&
           split->phases[PHASE_DATA] / split->seconds >= SLOW_LOADER;
}

Digits phases_duration(double seconds) {
    bool is_short = seconds < 0.9995;
    double number = is_short ? seconds * 1000 : seconds;
    int decimals = is_short ? 0 : 1;
    if (number < 9.95)
        decimals += number < 0.095 ? 2 : 1;
    Digits digits;
    snprintf(digits.text, sizeof digits.text, "%.*f %s", decimals, number, is_short ? "ms" : "s");
    return digits;
}

/* NaN for a part that it lacks. */
static double seconds_of(const PhaseSplit *split, int part) {
    if (part != UNKNOWN)
        return split->phases[part];
    double rest = split->seconds;
    bool lacks_any = false;
    for (Phase phase = 0; phase < PHASE_COUNT; phase++) {
        lacks_any |= isnan(split->phases[phase]);
        rest -= isnan(split->phases[phase]) ? 0 : split->phases[phase];
    }
    return lacks_any ? fmax(rest, 0) : NAN;
}

void phases_add_bar(Line *line, const PhaseSplit *split, double full_seconds, int width) {
    int start = line->width;
    int drawn = 0;
    double sum = 0;
    for (int part = 0; split->steps && part < PARTS; part++) {
        sum += fmax(seconds_of(split, part), 0);
        for (; drawn < lround(fmin(sum / full_seconds, 1) * width); drawn++)
            line_add(line, looks[part].style, looks[part].glyph);
    }
    line_pad(line, start + width);
}

typedef enum { WITH_BOTH, WITH_TIMES, WITH_SHARES, OF_LARGE_ONES, LEGENDS } Legend;

static void add_legend(Line *line, const PhaseSplit *split, Legend legend) {
    for (int part = 0; part < PARTS; part++) {
        double seconds = seconds_of(split, part);
        double share = seconds / split->seconds;
        if (isnan(seconds) || (legend == OF_LARGE_ONES && share < 0.1))
            continue;
        bool is_slow = part == PHASE_DATA && phases_wait_for_data(split);
        line_space(line, line->width ? 2 : 0);
        line_add(line, looks[part].style, looks[part].glyph);
        line_addf(line, is_slow ? STYLE_WARNING : STYLE_DIM, " %s",
                  part == UNKNOWN ? "unknown" : phase_names[part]);
        if (legend <= WITH_TIMES)
            line_addf(line, is_slow ? STYLE_WARNING : STYLE_PLAIN, " %s",
                      phases_duration(seconds).text);
        if (legend != WITH_TIMES)
            line_addf(line, is_slow ? STYLE_WARNING : STYLE_PLAIN,
                      legend == WITH_BOTH ? " (%.0f%%)" : " %.0f%%", 100 * share);
    }
}

static void add_total(Line *line, const PhaseSplit *split, const char *caption) {
    line_add(line, STYLE_BOLD, phases_duration(split->seconds).text);
    if (split->host_time)
        line_add(line, STYLE_WARNING, " of host time");
    if (caption)
        line_addf(line, STYLE_DIM, " %s", caption);
    else
        line_addf(line, STYLE_DIM, " a step, over %s", number_counted(split->steps, "step").text);
}

/* The bar takes what the words leave. They are padded, so that it holds still as they change. */
static void add_bar_before(Line *line, const PhaseSplit *split, const Line *words, int width) {
    phases_add_bar(line, split, split->seconds, MAX(width - words->width - 2, LEAST_BAR));
    line_space(line, 2);
    line_add_line(line, words);
    line_truncate(line, width);
}

static void add_short_form(Line *line, const PhaseSplit *split, int width) {
    Line words = {0};
    if (split->host_time)
        line_add(&words, STYLE_WARNING, "host time");
    add_legend(&words, split, OF_LARGE_ONES);
    line_pad(&words, MIN(SHORT_LEGEND, width * 3 / 4));
    add_bar_before(line, split, &words, width);
    line_free(&words);
}

void phases_add_lines(Page *page, const PhaseSplit *split, const char *caption, int width,
                      int rows) {
    if (!split->steps)
        return;
    if (rows < PHASES_LINES) {
        add_short_form(page_add(page), split, width);
        return;
    }
    Line total = {0};
    add_total(&total, split, caption);
    line_pad(&total, MIN(TOTAL_COLUMNS, width / 2));
    add_bar_before(page_add(page), split, &total, width);
    line_free(&total);

    Line *line = page_add(page);
    for (Legend legend = 0; legend < LEGENDS && (!line->width || line->width > width); legend++) {
        line_clear(line);
        add_legend(line, split, legend);
    }
    line_truncate(line, width);
}

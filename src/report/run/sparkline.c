#include "report/run/live.h"

#include <math.h>

typedef struct {
    double low, high; /* both NaN if any value in it is not finite */
} Extremes;

static Extremes range_of(const Series *series, const float *lows, int first, int end) {
    Extremes range = {INFINITY, -INFINITY};
    for (int at = first; at < end; at++) {
        if (!isfinite(series->values[at]))
            return (Extremes){NAN, NAN};
        range.low = fmin(range.low, lows[at]);
        range.high = fmax(range.high, series->values[at]);
    }
    return range;
}

/* A column's highest value, unless its lowest lies further beyond those of its neighbours. */
static double extreme_of(const Extremes *ranges, int count, int column) {
    Extremes none = {NAN, NAN};
    Extremes left = column > 0 ? ranges[column - 1] : none;
    Extremes right = column + 1 < count ? ranges[column + 1] : none;
    Extremes own = ranges[column];
    double rise = own.high - fmax(left.high, right.high);
    double fall = fmin(left.low, right.low) - own.low;
    return fall > 0 && fall > rise ? own.low : own.high;
}

/* Gives each column its share of the series. Returns how many columns it fills. */
static int fold(const Series *series, const float *lows, int width, double *shown) {
    int filled = MIN(series->count, width);
    Extremes ranges[SERIES_LENGTH];
    for (int i = 0; i < filled; i++)
        ranges[i] =
            range_of(series, lows, i * series->count / filled, (i + 1) * series->count / filled);
    for (int i = 0; i < filled; i++)
        shown[i] = extreme_of(ranges, filled, i);
    return filled;
}

Sparkline sparkline_of(const Series *series, const float *lows, int width, double least_factor) {
    Sparkline sparkline = {.count = CLAMP(width, 0, SERIES_LENGTH)};
    double shown[SERIES_LENGTH];
    int filled = fold(series, lows ? lows : series->values, sparkline.count, shown);
    bool logarithmic = least_factor > 0;
    Extremes all = {NAN, NAN};
    for (int i = 0; i < filled; i++)
        if (isfinite(shown[i]) && (shown[i] > 0 || !logarithmic)) {
            all.low = fmin(all.low, shown[i]);
            all.high = fmax(all.high, shown[i]);
        }
    double low = logarithmic ? log(all.low) : all.low;
    double range = (logarithmic ? log(all.high) : all.high) - low;
    double span = logarithmic ? fmax(range, log(least_factor)) : range;
    for (int i = filled; i < sparkline.count; i++)
        sparkline.heights[i] = -1;
    for (int i = 0; i < filled; i++) {
        double above = (logarithmic ? log(shown[i]) : shown[i]) - low + (span - range) / 4;
        sparkline.heights[i] = isfinite(shown[i]) ? fmax(above / span, 0) : NAN;
    }
    return sparkline;
}

void sparkline_add(Line *line, Style style, const Sparkline *sparkline) {
    /* The lowest value still shows, and the highest keeps clear of the line above. */
    double lowest = 1.0 / 16;
    double highest = 13.0 / 16;
    for (int i = 0; i < sparkline->count; i++) {
        double height = sparkline->heights[i];
        if (isnan(height))
            line_add(line, STYLE_ERROR, "×");
        else
            line_add_level(line, style, height < 0 ? 0 : lowest + height * (highest - lowest));
    }
}

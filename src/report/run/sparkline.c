#include "report/run/live.h"

#include <math.h>

/* The mean of each column's share of the series. Returns how many columns it fills. */
static int fold(const Series *series, int width, double *means) {
    int filled = MIN(series->count, width);
    for (int i = 0; i < filled; i++) {
        int first = i * series->count / filled;
        int end = (i + 1) * series->count / filled;
        means[i] = 0;
        for (int at = first; at < end; at++)
            means[i] += (double)series->values[at] / (end - first);
    }
    return filled;
}

Sparkline sparkline_of(const Series *series, int width, double least_factor) {
    Sparkline sparkline = {.count = CLAMP(width, 0, SERIES_LENGTH), .low = NAN, .high = NAN};
    double means[SERIES_LENGTH];
    int filled = fold(series, sparkline.count, means);
    bool logarithmic = least_factor > 0;
    for (int i = 0; i < filled; i++)
        if (isfinite(means[i]) && (means[i] > 0 || !logarithmic)) {
            sparkline.low = fmin(sparkline.low, means[i]);
            sparkline.high = fmax(sparkline.high, means[i]);
        }
    double low = logarithmic ? log(sparkline.low) : sparkline.low;
    double range = (logarithmic ? log(sparkline.high) : sparkline.high) - low;
    double span = logarithmic ? fmax(range, log(least_factor)) : range;
    for (int i = filled; i < sparkline.count; i++)
        sparkline.heights[i] = -1;
    for (int i = 0; i < filled; i++) {
        double above = (logarithmic ? log(means[i]) : means[i]) - low + (span - range) / 4;
        sparkline.heights[i] = isfinite(means[i]) ? fmax(above / span, 0) : NAN;
    }
    return sparkline;
}

void sparkline_add(Line *line, Style style, const Sparkline *sparkline, int row, int rows) {
    /* The lowest value still shows, and the highest keeps clear of the line above. */
    double lowest = 1.0 / 16;
    double highest = rows - 3.0 / 16;
    for (int i = 0; i < sparkline->count; i++) {
        double height = sparkline->heights[i];
        if (isnan(height))
            line_add(line, STYLE_ERROR, row ? " " : "×");
        else
            line_add_level(line, style,
                           height < 0 ? 0 : lowest + height * (highest - lowest) - row);
    }
}

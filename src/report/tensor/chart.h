/* A histogram as a bar chart, with its axes, one bin in figures, and percentiles. */
#pragma once

#include "analysis/values/histogram.h"
#include "lines/page.h"

enum { CHART_TRIMS = 6 };

typedef struct {
    Scale scale;
    bool log_counts;
    int trim; /* below CHART_TRIMS: the higher, the more of both tails is left out */
} ChartOptions;

typedef struct {
    const Histogram *histogram;
    ChartOptions options;
    int width;
    Bin *bins;
    int count;
    int left, bar_width; /* the column of the first bar, and how many each takes */
    int64_t tallest, total;
} Chart;

/* Bins for a chart of this width. The histogram must outlive it. */
Chart chart_new(const Histogram *histogram, ChartOptions options, int width);
void chart_free(Chart *chart);

/* Lines for `height` rows, of which the bars are the last to give way. `cursor` is a bin. */
Page *chart_page(const Chart *chart, int cursor, int height);

#include "analysis/values/histogram.h"

#include "analysis/values/histogram_cells.h"
#include "analysis/values/scan.h"

#include <math.h>

struct Histogram {
    Stats stats;
    bool whole; /* the values are integers */
    Cells cells;
};

Histogram *histogram_scan(const Array *array, const Stats *stats, Progress *progress,
                          Error *error) {
    Histogram *histogram = mem_new(Histogram);
    if (stats)
        histogram->stats = *stats;
    if (array_check_readable(array, error) &&
        (stats || scan_stats(array, &histogram->stats, progress, error)) &&
        cells_count(&histogram->cells, array, &histogram->stats, progress, error)) {
        histogram->whole = !repr_is_floating(array->dtype->repr);
        return histogram;
    }
    histogram_free(histogram);
    return NULL;
}

void histogram_free(Histogram *histogram) {
    if (histogram)
        cells_free(&histogram->cells);
    free(histogram);
}

const Stats *histogram_stats(const Histogram *histogram) {
    return &histogram->stats;
}

/* How many of the cells end before `value`. */
static int cells_before(const CellVec *cells, double value) {
    int low = 0, high = cells->count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (cells->items[middle].high < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int cells_between(const CellVec *cells, double low, double high) {
    return cells_before(cells, high) - cells_before(cells, low);
}

/* Even cells are the finer, unless an outlier has stretched them. */
static const CellVec *finest_cells(const Cells *cells, Scale scale, double low, double high) {
    if (scale == SCALE_LOG)
        return &cells->magnitudes;
    return cells_between(&cells->even, low, high) >= cells_between(&cells->relative, low, high) / 2
               ? &cells->even
               : &cells->relative;
}

static double even_edge(Scale scale, double low, double high, int edge, int count) {
    double part = (double)edge / count;
    if (!edge || edge == count)
        return edge ? high : low;
    return scale == SCALE_LOG ? CLAMP(exp2(log2(low) * (1 - part) + log2(high) * part), low, high)
                              : CLAMP(low * (1 - part) + high * part, low, high);
}

/* Moves an edge that would cut a cell to that cell's start or, for the last edge, its end. */
static double snap(const CellVec *cells, double edge, bool last) {
    int at = cells_before(cells, edge);
    if (at == cells->count || cells->items[at].low > edge)
        return edge;
    return last ? cells->items[at].high : cells->items[at].low;
}

int histogram_bins_between(const Histogram *histogram, Scale scale, double low, double high,
                           Bin *bins, int most) {
    const CellVec *cells = finest_cells(&histogram->cells, scale, low, high);
    if (scale == SCALE_LOG && cells->count)
        low = fmax(low, cells->items[0].low);
    if (!cells->count || most < 1 || !(low <= high))
        return 0;
    int count = low == high ? 1 : most;
    double step = 0; /* for integers, so that every bin has as many of them */
    if (histogram->whole && scale == SCALE_LINEAR) {
        low = ceil(low);
        step = fmax(ceil((high - low + 1) / most), 1);
        count = (int)CLAMP(ceil((high - low + 1) / step), 1, most);
    }
    int at = cells_before(cells, low);
    for (int i = 0; i < count; i++) {
        bool last = i == count - 1;
        double end =
            step && !last ? low + step * (i + 1) : even_edge(scale, low, high, i + 1, count);
        Bin bin = {i ? bins[i - 1].high : snap(cells, low, false), snap(cells, end, last), 0};
        for (int past = cells_before(cells, last ? nextafter(bin.high, INFINITY) : bin.high);
             at < past; at++)
            bin.count += cells->items[at].count;
        bins[i] = bin;
    }
    return count;
}

int histogram_bins(const Histogram *histogram, Scale scale, Bin *bins, int most) {
    const Stats *stats = &histogram->stats;
    bool linear = scale == SCALE_LINEAR;
    return histogram_bins_between(histogram, scale, linear ? stats->min : 0,
                                  linear ? stats->max : fmax(-stats->min, stats->max), bins, most);
}

/* The cell of the value with this many before it. */
static Bin cell_at_rank(const CellVec *cells, int64_t rank) {
    int at = 0;
    while (at < cells->count - 1 && rank >= cells->items[at].count)
        rank -= cells->items[at++].count;
    return cells->items[at];
}

Percentile histogram_percentile(const Histogram *histogram, double fraction) {
    const Cells *cells = &histogram->cells;
    int64_t count = stats_finite(&histogram->stats);
    int64_t rank = (int64_t)ceil(CLAMP(fraction, 0, 1) * (double)count) - 1;
    if (!cells->even.count)
        return (Percentile){NAN, false};
    if (rank <= 0 || rank >= count - 1)
        return (Percentile){rank <= 0 ? histogram->stats.min : histogram->stats.max, true};
    Bin even = cell_at_rank(&cells->even, rank);
    Bin relative = cells->relative.count ? cell_at_rank(&cells->relative, rank) : even;
    double low = fmax(even.low, relative.low), high = fmin(even.high, relative.high);
    return (Percentile){low == high ? low : low / 2 + high / 2, low == high};
}

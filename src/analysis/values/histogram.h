/* How an array's finite values are spread (of complex ones, the magnitudes).
 *
 * One scan counts them in very fine cells, from which bins and percentiles come at once. Where
 * there are few enough different values (16-bit types, small ranges of integers, small arrays)
 * each has a cell of its own. Nothing is sampled. */
#pragma once

#include "base/progress.h"
#include "tensor/stats.h"

typedef struct Histogram Histogram;

/* `stats` are the array's, or NULL, which may cost a second pass. The result does not refer to
 * the array, and any thread may read it. */
Histogram *histogram_scan(const Array *array, const Stats *stats, Progress *progress, Error *error);
void histogram_free(Histogram *histogram); /* takes NULL */

const Stats *histogram_stats(const Histogram *histogram);

typedef enum {
    SCALE_LINEAR,
    SCALE_LOG, /* of the magnitudes, leaving out zeros */
} Scale;

/* Exactly `count` values are at least `low` and below `high`. The last bin takes its `high` too. */
typedef struct {
    double low, high;
    int64_t count;
} Bin;

/* Fills up to `most` bins of even width, from the smallest value to the largest, and returns how
 * many. There are fewer for a few integers, one for a constant and none without values. Edges move
 * by a hair where they would cut a cell. */
int histogram_bins(const Histogram *histogram, Scale scale, Bin *bins, int most);

/* The same from `low` to `high`, which leaves out the values beyond them. */
int histogram_bins_between(const Histogram *histogram, Scale scale, double low, double high,
                           Bin *bins, int most);

typedef struct {
    double value; /* NaN without values */
    bool exact;   /* if not, it is within 0.4% of the true one, and of the range */
} Percentile;

/* The smallest value that at least `fraction` of all values do not exceed. */
Percentile histogram_percentile(const Histogram *histogram, double fraction);

/* Exact statistics of an array. */
#pragma once

#include "tensor/slab.h"

/* min to kurtosis are over the finite values (of complex ones, the magnitudes), and NaN where there
 * are too few. Positions are row-major, of the first such value, and NONE where there is none. */
typedef struct Stats {
    int64_t count, nan, inf, zeros;
    double min, max, mean, std, l2; /* std divides by n - 1 */
    double absmax;
    /* The third and fourth central moments over powers of the variance, all divided by n. NaN too
     * where the values are all the same, or an older agent measured them. Merging needs `skew`. */
    double skew, kurtosis;
    int64_t min_at, max_at, nan_at, inf_at;
} Stats;

/* The statistics of no values. */
Stats stats_none(void);

static inline int64_t stats_finite(const Stats *stats) {
    return stats->count - stats->nan - stats->inf;
}

/* Makes `into` those of the values of both. Positions are taken as they are, so move those of a
 * shard to their place in the whole first. Of equal extremes, the earlier position stays. */
void stats_merge(Stats *into, const Stats *more);

/* True if the slab's tile that starts `at` is surely all finite, and has `value` as neither of its
 * extremes. It is much quicker than looking at each element. */
bool stats_tile_lacks(const Slab *slab, int64_t at, double value);

/* The slab comes after all that were added before. */
void stats_add_slab(Stats *stats, const Slab *slab);

#include "tensor/stats.h"

#include <float.h>
#include <math.h>

Stats stats_none(void) {
    return (Stats){0, 0, 0, 0, NAN, NAN, NAN, NAN, NAN, NONE, NONE, NONE, NONE};
}

static int64_t earlier(int64_t a, int64_t b) {
    return a == NONE ? b : b == NONE ? a : MIN(a, b);
}

/* `sign` is 1 for the largest, and -1 for the smallest. */
static void merge_extreme(double *into, int64_t *into_at, double more, int64_t more_at, int sign) {
    if (more == *into) {
        *into_at = earlier(*into_at, more_at);
    } else if (isnan(*into) || sign * more > sign * *into) {
        *into = more;
        *into_at = more_at;
    }
}

/* Chan's update, arranged so that nothing is squared: f64 values may be near 1e300. */
static void merge_moments(Stats *into, const Stats *more) {
    double a = (double)stats_finite(into), b = (double)stats_finite(more), n = a + b;
    double half_gap = more->mean / 2 - into->mean / 2;
    double within = hypot(a > 1 ? into->std * sqrt((a - 1) / (n - 1)) : 0,
                          b > 1 ? more->std * sqrt((b - 1) / (n - 1)) : 0);
    into->std = hypot(within, half_gap * (2 * sqrt(a * b / (n * (n - 1)))));
    into->mean = a < b ? more->mean - half_gap * (2 * a / n) : into->mean + half_gap * (2 * b / n);
    into->l2 = hypot(into->l2, more->l2);
}

void stats_merge(Stats *into, const Stats *more) {
    if (stats_finite(more) && stats_finite(into)) {
        merge_moments(into, more);
    } else if (stats_finite(more)) {
        into->mean = more->mean;
        into->std = more->std;
        into->l2 = more->l2;
    }
    merge_extreme(&into->min, &into->min_at, more->min, more->min_at, -1);
    merge_extreme(&into->max, &into->max_at, more->max, more->max_at, 1);
    into->nan_at = earlier(into->nan_at, more->nan_at);
    into->inf_at = earlier(into->inf_at, more->inf_at);
    into->count += more->count;
    into->nan += more->nan;
    into->inf += more->inf;
    into->zeros += more->zeros;
}

/* Counts, and finds the extremes. Leaves the finite values at the front. */
static Stats sift(double *values, int count, int64_t first) {
    Stats stats = stats_none();
    double min = INFINITY, max = -INFINITY;
    stats.count = count;
    for (int i = 0, kept = 0; i < count; i++) {
        double value = values[i];
        if (isfinite(value)) {
            values[kept++] = value;
            stats.zeros += value == 0;
            if (value < min) {
                stats.min = min = value;
                stats.min_at = first + i;
            }
            if (value > max) {
                stats.max = max = value;
                stats.max_at = first + i;
            }
        } else if (isnan(value) ? !stats.nan++ : !stats.inf++) {
            *(isnan(value) ? &stats.nan_at : &stats.inf_at) = first + i;
        }
    }
    return stats;
}

/* For any values: two passes in double precision, scaled by a power of two to be near 1. */
static Stats measure_carefully(const Chunk *chunk, int64_t at) {
    double values[TILE];
    chunk_reals(chunk, at, chunk_tile(chunk, at), values);
    Stats stats = sift(values, chunk_tile(chunk, at), chunk->first + at);
    int count = (int)stats_finite(&stats);
    if (!count)
        return stats;
    double scale = ldexp(1, -ilogb(fmax(fmax(-stats.min, stats.max), DBL_MIN)));
    double sum = 0, squares = 0, drift = 0, deviations = 0;
    for (int i = 0; i < count; i++)
        sum += values[i] * scale;
    double mean = CLAMP(sum / count, stats.min * scale, stats.max * scale);
    for (int i = 0; i < count; i++) {
        double value = values[i] * scale;
        squares += value * value;
        drift += value - mean;
        deviations += (value - mean) * (value - mean);
    }
    stats.mean = mean / scale;
    stats.l2 = sqrt(squares) / scale;
    if (count > 1)
        stats.std = sqrt(fmax(deviations - drift * drift / count, 0) / (count - 1)) / scale;
    return stats;
}

/* Single precision is enough unless the squares leave its range, or the values lie so far from
 * zero that their spread is lost in the sum of squares. */
static bool can_trust(const Sums *sums) {
    return sums->zeros == TILE || (squares_fit_floats(sums->squares) &&
                                   sums->sum * sums->sum < 0.85 * TILE * sums->squares);
}

static Sums sum_tile(const Chunk *chunk, int64_t at) {
    if (chunk->kernels.sum_stored)
        return chunk->kernels.sum_stored(chunk_stored(chunk, at));
    _Alignas(32) float room[TILE];
    return chunk->kernels.sum(chunk_floats(chunk, at, TILE, room));
}

/* The position of a value that the tile is known to hold. */
static int64_t locate(const Chunk *chunk, int64_t at, double value) {
    float room[TILE];
    const float *values = chunk_floats(chunk, at, TILE, room);
    int i = 0;
    while (i < TILE - 1 && values[i] != (float)value)
        i++;
    return chunk->first + at + i;
}

/* The tiles of a chunk whose sums could be trusted. */
typedef struct {
    int64_t count, zeros;
    double sum, squares;
    float min, max;
    int64_t min_tile, max_tile;
} Tally;

static void tally_add(Tally *tally, const Sums *sums, int64_t at) {
    if (sums->min < tally->min) {
        tally->min = sums->min;
        tally->min_tile = at;
    }
    if (sums->max > tally->max) {
        tally->max = sums->max;
        tally->max_tile = at;
    }
    tally->count += TILE;
    tally->zeros += sums->zeros;
    tally->sum += sums->sum;
    tally->squares += sums->squares;
}

/* An extreme is looked for only if it would be the new one. */
static bool may_lead(const Chunk *chunk, double margin, int64_t leader_at) {
    return margin == 0 ? leader_at >= chunk->first : !(margin < 0);
}

static void merge_tally(Stats *stats, const Tally *tally, const Chunk *chunk) {
    double count = (double)tally->count;
    Stats more = stats_none();
    more.count = tally->count;
    more.zeros = tally->zeros;
    more.min = tally->min;
    more.max = tally->max;
    more.mean = tally->sum / count;
    more.std = sqrt((tally->squares - tally->sum * more.mean) / (count - 1));
    more.l2 = sqrt(tally->squares);
    if (may_lead(chunk, stats->min - more.min, stats->min_at))
        more.min_at = locate(chunk, tally->min_tile, more.min);
    if (may_lead(chunk, more.max - stats->max, stats->max_at))
        more.max_at = locate(chunk, tally->max_tile, more.max);
    stats_merge(stats, &more);
}

void stats_add_chunk(Stats *stats, const Chunk *chunk) {
    Tally tally = {.min = INFINITY, .max = -INFINITY};
    for (int64_t at = 0; at < chunk->count; at += TILE) {
        if (chunk->kernels.widen && chunk_tile(chunk, at) == TILE) {
            Sums sums = sum_tile(chunk, at);
            if (can_trust(&sums)) {
                tally_add(&tally, &sums, at);
                continue;
            }
        }
        Stats more = measure_carefully(chunk, at);
        stats_merge(stats, &more);
    }
    if (tally.count)
        merge_tally(stats, &tally, chunk);
}

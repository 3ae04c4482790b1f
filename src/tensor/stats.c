#include "tensor/stats.h"

#include <float.h>
#include <math.h>

Stats stats_none(void) {
    return (Stats){0, 0, 0, 0, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NONE, NONE, NONE, NONE};
}

static int64_t earlier(int64_t a, int64_t b) {
    return a == NONE || b == NONE ? MAX(a, b) : MIN(a, b);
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

/* Of deviations from the mean: the means of their third and fourth powers. */
typedef struct {
    double third, fourth;
} Powers;

/* What `part` adds to the powers of a whole with `count` values, whose mean lies `offset` below
 * the part's. The unit is `spread`, the whole's, so every term is small whatever the scale. */
static void add_powers(Powers *whole, const Stats *part, double offset, double spread,
                       double count) {
    double n = (double)stats_finite(part);
    double own = n > 1 ? part->std * sqrt((n - 1) / n) / spread : 0;
    bool is_flat = part->min == part->max || own == 0;
    double second = is_flat ? 0 : own * own;
    double third = is_flat ? 0 : part->skew * second * own;
    double fourth = is_flat ? 0 : part->kurtosis * second * second;
    whole->third += n / count * (third + offset * (3 * second + offset * offset));
    whole->fourth +=
        n / count * (fourth + offset * (4 * third + offset * (6 * second + offset * offset)));
}

/* `std` is that of both together. */
static void merge_shape(Stats *into, const Stats *more, double half_gap, double std) {
    double a = (double)stats_finite(into), b = (double)stats_finite(more), n = a + b;
    double spread = std * sqrt((n - 1) / n);
    if (!(spread > 0) || isinf(spread)) {
        into->skew = into->kurtosis = NAN;
        return;
    }
    double gap = half_gap / spread * 2;
    Powers powers = {0};
    add_powers(&powers, into, -gap * b / n, spread, n);
    add_powers(&powers, more, gap * a / n, spread, n);
    into->skew = powers.third;
    into->kurtosis = powers.fourth;
}

/* From the sums of the first to fourth powers of `count` values, which lie around zero. */
static void set_shape(Stats *stats, const double sums[4], double count) {
    double mean = sums[0] / count;
    double squares = sums[1] / count;
    double cubes = sums[2] / count;
    double variance = squares - mean * mean;
    if (stats->min == stats->max || !(variance > 0)) {
        stats->skew = stats->kurtosis = NAN;
        return;
    }
    double third = cubes - mean * (3 * squares - 2 * mean * mean);
    double fourth = sums[3] / count - mean * (4 * cubes - mean * (6 * squares - 3 * mean * mean));
    stats->skew = third / (variance * sqrt(variance));
    stats->kurtosis = fourth / (variance * variance);
}

/* Chan's update, arranged so that nothing is squared: f64 values may be near 1e300. */
static void merge_moments(Stats *into, const Stats *more) {
    double a = (double)stats_finite(into), b = (double)stats_finite(more), n = a + b;
    double half_gap = more->mean / 2 - into->mean / 2;
    double within = hypot(a > 1 ? into->std * sqrt((a - 1) / (n - 1)) : 0,
                          b > 1 ? more->std * sqrt((b - 1) / (n - 1)) : 0);
    double std = hypot(within, half_gap * (2 * sqrt(a * b / (n * (n - 1)))));
    merge_shape(into, more, half_gap, std);
    into->std = std;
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
        into->skew = more->skew;
        into->kurtosis = more->kurtosis;
    }
    merge_extreme(&into->min, &into->min_at, more->min, more->min_at, -1);
    merge_extreme(&into->max, &into->max_at, more->max, more->max_at, 1);
    into->absmax = fmax(fabs(into->min), fabs(into->max));
    into->nan_at = earlier(into->nan_at, more->nan_at);
    into->inf_at = earlier(into->inf_at, more->inf_at);
    into->count += more->count;
    into->nan += more->nan;
    into->inf += more->inf;
    into->zeros += more->zeros;
}

/* Loops over doubles keep this many separate totals, so that one step need not wait for the last.
 */
enum { WAYS = 4 };

/* Repeats the first value up to a multiple of WAYS. */
static int pad(double *values, int count) {
    while (count % WAYS)
        values[count++] = values[0];
    return count;
}

static double total(const double *ways) {
    return (ways[0] + ways[1]) + (ways[2] + ways[3]);
}

static void find_extremes(Stats *stats, const double *values, int count) {
    double min[WAYS], max[WAYS];
    for (int way = 0; way < WAYS; way++)
        min[way] = max[way] = values[0];
    for (int i = 0; i < count; i += WAYS)
        for (int way = 0; way < WAYS; way++) {
            min[way] = MIN(min[way], values[i + way]);
            max[way] = MAX(max[way], values[i + way]);
        }
    stats->min = MIN(MIN(min[0], min[1]), MIN(min[2], min[3]));
    stats->max = MAX(MAX(max[0], max[1]), MAX(max[2], max[3]));
}

/* Two passes, with the values scaled by a power of two to be near 1. */
static void find_moments(Stats *stats, double *values, int count) {
    double scale = ldexp(1, -ilogb(fmax(fmax(-stats->min, stats->max), DBL_MIN)));
    double sums[WAYS] = {0}, drifts[WAYS] = {0}, squares[WAYS] = {0};
    double cubes[WAYS] = {0}, fourths[WAYS] = {0};
    memset(values + count, 0, WAYS * sizeof *values);
    for (int i = 0; i < count; i += WAYS)
        for (int way = 0; way < WAYS; way++)
            sums[way] += values[i + way] * scale;
    double mean = CLAMP(total(sums) / count, stats->min * scale, stats->max * scale);
    for (int i = 0; i < count; i++)
        values[i] = values[i] * scale - mean;
    for (int i = 0; i < count; i += WAYS)
        for (int way = 0; way < WAYS; way++) {
            double value = values[i + way], square = value * value;
            drifts[way] += value;
            squares[way] += square;
            cubes[way] += square * value;
            fourths[way] += square * square;
        }
    set_shape(stats, (double[]){total(drifts), total(squares), total(cubes), total(fourths)},
              count);
    double deviations = fmax(total(squares) - total(drifts) * total(drifts) / count, 0);
    stats->mean = mean / scale;
    stats->l2 = sqrt(deviations + count * mean * mean) / scale;
    stats->std = count > 1 ? sqrt(deviations / (count - 1)) / scale : NAN;
}

/* Counts what is not finite, and closes up the rest. Returns how many those are. */
static int sift(Stats *stats, double *values, int64_t first) {
    int kept = 0, zeros = 0;
    for (int i = 0, count = (int)stats->count; i < count; i++) {
        double value = values[i];
        zeros += load_le(&value, sizeof value) << 1 == 0;
        if (isfinite(value))
            values[kept++] = value;
        else if (isnan(value) ? !stats->nan++ : !stats->inf++)
            *(isnan(value) ? &stats->nan_at : &stats->inf_at) = first + i;
    }
    stats->zeros = zeros;
    return kept;
}

/* For any values, in double precision. The extremes are left for `locate`. */
static Stats measure_carefully(const Slab *slab, int64_t at) {
    double values[TILE + WAYS];
    Stats stats = stats_none();
    stats.count = slab_tile(slab, at);
    slab_reals(slab, at, (int)stats.count, values);
    int count = sift(&stats, values, slab->first + at);
    if (count) {
        find_extremes(&stats, values, pad(values, count));
        find_moments(&stats, values, count);
    }
    return stats;
}

/* Single precision is enough unless the fourth powers leave its range, or the values lie so far
 * from zero that their spread is lost in the sum of squares. */
static bool can_trust(const Sums *sums) {
    return sums->zeros == TILE || (squares_fit_floats(sums->fourths) &&
                                   sums->sum * sums->sum < 0.85 * TILE * sums->squares);
}

static Sums sum_tile(const Slab *slab, int64_t at) {
    if (slab->kernels.sum_stored)
        return slab->kernels.sum_stored(slab_stored(slab, at));
    _Alignas(32) float room[TILE];
    return slab->kernels.sum(slab_floats(slab, at, TILE, room));
}

/* Of the values times `boost`, less `pivot`. The boost is a power of two that is at least 1, which
 * changes no digit. */
static Sums sum_moved(const Slab *slab, int64_t at, float boost, float pivot) {
    if (boost == 1 && pivot == 0)
        return sum_tile(slab, at);
    _Alignas(32) float room[TILE], moved[TILE];
    const float *values = slab_floats(slab, at, TILE, room);
    for (int i = 0; i < TILE; i++)
        moved[i] = values[i] * boost - pivot;
    return slab->kernels.sum(moved);
}

/* Off zero, the higher central moments are small differences of large sums. So those are taken
 * again around a pivot near the mean, and moved back in double precision. The pivot has few digits,
 * so that the sums of small integers stay exact. */
static void refine_off_zero(const Slab *slab, int64_t at, float boost, Sums *sums) {
    enum { PIVOT_BITS = 3 };
    if (sums->sum * sums->sum <= 0.25 * TILE * sums->squares)
        return;
    double mean = sums->sum / TILE;
    double unit = ldexp(1, ilogb(mean) - PIVOT_BITS);
    double p = round(mean / unit) * unit;
    Sums near = sum_moved(slab, at, boost, (float)p);
    sums->sum = near.sum + p * TILE;
    sums->squares = near.squares + p * (2 * near.sum + p * TILE);
    sums->cubes = near.cubes + p * (3 * near.squares + p * (3 * near.sum + p * TILE));
    sums->fourths = near.fourths +
                    p * (4 * near.cubes + p * (6 * near.squares + p * (4 * near.sum + p * TILE)));
}

/* Gradients and Adam's moments are often so small that their fourth powers vanish. They are
 * boosted, and since the next tile will be much the same, `boost` is kept for it. */
static bool sum_trusted(const Slab *slab, int64_t at, float *boost, Sums *sums) {
    *sums = sum_moved(slab, at, *boost, 0);
    if (can_trust(sums))
        return true;
    float largest = fmaxf(-sums->min, sums->max) / *boost;
    bool is_tiny = largest >= FLT_MIN && largest < 0x1p-20F;
    float better = is_tiny ? ldexpf(1, -ilogbf(largest)) : 1;
    if (better == *boost)
        return false;
    *boost = better;
    *sums = sum_moved(slab, at, better, 0);
    return can_trust(sums);
}

bool stats_tile_lacks(const Slab *slab, int64_t at, double value) {
    if (!slab->kernels.widen || slab_tile(slab, at) != TILE)
        return false;
    Sums sums = sum_tile(slab, at);
    return isfinite(sums.squares) && sums.min != value && sums.max != value;
}

/* The first position of a value that the tile from position `start` is known to hold. */
static int64_t locate(const Slab *slab, int64_t start, double value) {
    double values[TILE];
    int count = slab_tile(slab, start - slab->first), i = 0;
    slab_reals(slab, start - slab->first, count, values);
    while (i < count - 1 && values[i] != value)
        i++;
    return start + i;
}

/* The tiles of a slab whose sums could be trusted. */
typedef struct {
    int64_t count, zeros;
    double sum, squares, cubes, fourths;
    float min, max;
    int64_t min_tile, max_tile;
} Tally;

static void tally_add(Tally *tally, const Sums *sums, float boost, int64_t start) {
    double unit = 1 / (double)boost;
    float min = (float)(sums->min * unit), max = (float)(sums->max * unit);
    if (min < tally->min) {
        tally->min = min;
        tally->min_tile = start;
    }
    if (max > tally->max) {
        tally->max = max;
        tally->max_tile = start;
    }
    tally->count += TILE;
    tally->zeros += sums->zeros;
    tally->sum += sums->sum * unit;
    tally->squares += sums->squares * (unit * unit);
    tally->cubes += sums->cubes * (unit * unit * unit);
    tally->fourths += sums->fourths * (unit * unit * unit * unit);
}

static Stats tally_to_stats(const Tally *tally) {
    double count = (double)tally->count, mean = tally->sum / count;
    Stats stats = {.count = tally->count,
                   .zeros = tally->zeros,
                   .min = tally->min,
                   .max = tally->max,
                   .mean = mean,
                   .std = sqrt((tally->squares - tally->sum * mean) / (count - 1)),
                   .l2 = sqrt(tally->squares),
                   .min_at = tally->min_tile,
                   .max_at = tally->max_tile,
                   .nan_at = NONE,
                   .inf_at = NONE};
    set_shape(&stats, (double[]){tally->sum, tally->squares, tally->cubes, tally->fourths}, count);
    return stats;
}

/* Until the end, the position of an extreme in this slab is that of its tile. */
void stats_add_slab(Stats *stats, const Slab *slab) {
    Tally tally = {.min = INFINITY, .max = -INFINITY};
    float boost = 1;
    for (int64_t at = 0; at < slab->count; at += TILE) {
        Sums sums;
        bool has_kernels = slab->kernels.widen && slab_tile(slab, at) == TILE;
        if (has_kernels && sum_trusted(slab, at, &boost, &sums)) {
            refine_off_zero(slab, at, boost, &sums);
            tally_add(&tally, &sums, boost, slab->first + at);
            continue;
        }
        Stats more = measure_carefully(slab, at);
        more.min_at = more.max_at = stats_finite(&more) ? slab->first + at : NONE;
        stats_merge(stats, &more);
    }
    if (tally.count) {
        Stats more = tally_to_stats(&tally);
        stats_merge(stats, &more);
    }
    if (stats->min_at >= slab->first)
        stats->min_at = locate(slab, stats->min_at, stats->min);
    if (stats->max_at >= slab->first)
        stats->max_at = locate(slab, stats->max_at, stats->max);
}

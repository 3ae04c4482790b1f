#include "analysis/values/pool.h"

#include "analysis/values/sweep.h"
#include "analysis/values/tiling.h"

#include <float.h>
#include <math.h>

enum { MOST_ITEMS = 4096 };

/* A scale ends at the largest cell, or at HEADROOM times this quantile if that is less. */
#define USUAL_QUANTILE 0.98
#define HEADROOM 1.5

/* The peaks of even noise are all alike, and would glare at the end of a scale. */
#define LEAST_MEDIANS 2.5

/* The region is read in tiles. Their values come in the array's own order: lines along `inner`,
 * one after another along `outer`. An item of the sweep is a few tiles, and a step is one. */
typedef struct {
    Pool *pool;
    int outer, inner;
    Tiling tiling;
    int64_t tiles_in_item;
    void *values[MOST_WORKERS];
    Peak *peaks[MOST_WORKERS];
} Pooling;

void peak_offer(Peak *peak, Peak other) {
    if (other.position == NONE)
        return;
    bool is_earlier = other.position < peak->position;
    bool wins;
    if (peak->position == NONE)
        wins = true;
    else if (isnan(peak->value))
        wins = isnan(other.value) && is_earlier;
    else if (fabs(other.value) == fabs(peak->value))
        wins = is_earlier;
    else
        wins = !(fabs(other.value) < fabs(peak->value));
    if (wins)
        *peak = other;
}

static Peak *new_peaks(const Pool *pool) {
    int count = pool->cells[DOWN] * pool->cells[ACROSS];
    Peak *peaks = mem_array(Peak, count);
    for (int i = 0; i < count; i++)
        peaks[i] = (Peak){0, NONE};
    return peaks;
}

static int64_t tile_values(const Pooling *pooling) {
    return pooling->tiling.size[DOWN] * pooling->tiling.size[ACROSS];
}

static Region tile_region(const Pooling *pooling, int item, int64_t first) {
    return tiling_tile(&pooling->tiling,
                       item * pooling->tiles_in_item + first / tile_values(pooling));
}

static Extent extent_of(void *context, int item) {
    const Pooling *pooling = context;
    int64_t tiles =
        MIN(pooling->tiles_in_item, pooling->tiling.count - item * pooling->tiles_in_item);
    return (Extent){tiles * tile_values(pooling), tile_values(pooling), 0};
}

static void add_needs(void *context, int item, int64_t first, int64_t count, Needs *needs) {
    const Pooling *pooling = context;
    (void)count;
    Region region = tile_region(pooling, item, first);
    plane_add_needs(&pooling->pool->plane, &region, needs);
}

static bool is_remote(void *context, int item) {
    return !item && array_is_remote(((const Pooling *)context)->pool->plane.array);
}

/* The first of the values from `at` to `end` that is NaN or larger than `bound`; or `end`. */
static int64_t next_beyond(Repr repr, const void *values, int64_t at, int64_t end, double bound) {
    if (repr == REPR_F32)
        for (float single = (float)bound; at < end && fabsf(((const float *)values)[at]) <= single;)
            at++;
    else
        while (at < end && fabs(repr_real(repr, values, at)) <= bound)
            at++;
    return at;
}

/* The line comes after the value that `peak` has, if it has one. */
static void raise_peak(Peak *peak, Repr repr, const void *values, Range positions) {
    for (int64_t at = 0; !isnan(peak->value); at++) {
        if (peak->position != NONE)
            at = next_beyond(repr, values, at, positions.count, fabs(peak->value));
        if (at == positions.count)
            break;
        *peak = (Peak){repr_real(repr, values, at), positions.start + at * positions.step};
    }
}

/* The peak of the part of a tile that lies in one cell. What is `known` of it saves work. */
static Peak pool_cell(const Pooling *pooling, const Region *tile, const Region *part,
                      const char *values, Peak known) {
    const Plane *plane = &pooling->pool->plane;
    int outer = pooling->outer, inner = pooling->inner;
    Repr repr = plane->array->dtype->repr;
    Spot corner = {{part->start[DOWN], part->start[ACROSS]}};
    size_t size = repr_size(repr);
    int64_t first = plane->origin + corner.at[DOWN] * plane->strides[DOWN] +
                    corner.at[ACROSS] * plane->strides[ACROSS];
    int64_t left = plane->length - corner.at[DOWN] * plane->sizes[ACROSS] - corner.at[ACROSS];
    values += plane_offset(plane, tile, corner) * size;
    Peak peak = known.position < first ? known : (Peak){0, NONE};
    for (int64_t line = 0; line < part->count[outer]; line++) {
        int64_t count = part->count[inner];
        if (plane_is_folded(plane))
            count = CLAMP(left - line * plane->sizes[ACROSS], 0, count);
        raise_peak(&peak, repr, values + line * tile->count[inner] * size,
                   (Range){first + line * plane->strides[outer], count, plane->strides[inner]});
    }
    return peak;
}

/* Narrows `part` along one direction to what the tile has of the cell that it starts in, and
 * returns that cell. */
static int64_t fit_cell(const Pool *pool, const Region *tile, int direction, Region *part) {
    int64_t skipped = part->start[direction] - pool->region.start[direction];
    int64_t per = pool->per[direction];
    int64_t left = tile->start[direction] + tile->count[direction] - part->start[direction];
    part->count[direction] = MIN(per - skipped % per, left);
    return skipped / per;
}

static void pool_tile(const Pooling *pooling, const Region *tile, const char *values, Peak *peaks) {
    const Pool *pool = pooling->pool;
    Region part = *tile;
    for (; part.start[DOWN] < tile->start[DOWN] + tile->count[DOWN];
         part.start[DOWN] += part.count[DOWN]) {
        Peak *row = peaks + fit_cell(pool, tile, DOWN, &part) * pool->cells[ACROSS];
        for (part.start[ACROSS] = tile->start[ACROSS];
             part.start[ACROSS] < tile->start[ACROSS] + tile->count[ACROSS];
             part.start[ACROSS] += part.count[ACROSS]) {
            Peak *peak = row + fit_cell(pool, tile, ACROSS, &part);
            peak_offer(peak, pool_cell(pooling, tile, &part, values, *peak));
        }
    }
}

static bool pool_step(void *context, const Step *step, Error *error) {
    Pooling *pooling = context;
    const Pool *pool = pooling->pool;
    if (!pooling->values[step->worker]) {
        size_t size = repr_size(pool->plane.array->dtype->repr);
        pooling->values[step->worker] = mem_resize(NULL, tile_values(pooling), size);
        pooling->peaks[step->worker] = new_peaks(pool);
    }
    Region tile = tile_region(pooling, step->item, step->first);
    if (!plane_read(&pool->plane, &tile, pooling->values[step->worker], error))
        return false;
    pool_tile(pooling, &tile, pooling->values[step->worker], pooling->peaks[step->worker]);
    return true;
}

/* Zeros are left out, or a sparse matrix would have no scale. */
static void choose_limit(Pool *pool, int count) {
    double *sizes = mem_array(double, count);
    int kept = 0;
    for (int i = 0; i < count; i++) {
        double value = pool->peaks[i].value;
        pool->nan |= isnan(value) != 0;
        pool->inf |= isinf(value) != 0;
        if (isfinite(value) && value != 0) {
            pool->negative |= value < 0;
            sizes[kept++] = fabs(value);
        }
    }
    if (kept) {
        sort_reals(sizes, kept);
        pool->limit = fmin(sizes[kept - 1], HEADROOM * sizes[(int)(USUAL_QUANTILE * (kept - 1))]);
        if (pool->per[DOWN] * pool->per[ACROSS] > 1 && sizes[kept / 2] < sizes[kept - 1])
            pool->limit = fmax(pool->limit, fmin(LEAST_MEDIANS * sizes[kept / 2], DBL_MAX));
        pool->clipped = pool->limit < sizes[kept - 1];
    }
    free(sizes);
}

bool pool_fill(Pool *pool, Progress *progress, Error *error) {
    bool turned = plane_is_turned(&pool->plane);
    Pooling pooling = {pool, .outer = turned ? ACROSS : DOWN, .inner = turned ? DOWN : ACROSS};
    for (int i = DOWN; i <= ACROSS; i++)
        pool->cells[i] = (int)ceil_div(pool->region.count[i], pool->per[i]);
    int count = pool->cells[DOWN] * pool->cells[ACROSS];
    pool->peaks = new_peaks(pool);
    tiling_choose(&pooling.tiling, &pool->plane, &pool->region);
    pooling.tiles_in_item = ceil_div(pooling.tiling.count, MOST_ITEMS);
    int items = (int)ceil_div(pooling.tiling.count, pooling.tiles_in_item);
    Sweep sweep = {items, 1, extent_of, pool_step, NULL, add_needs, is_remote, &pooling};
    bool ok = sweep_run(&sweep, progress, error);
    for (int worker = 0; worker < MOST_WORKERS; worker++) {
        for (int i = 0; pooling.peaks[worker] && i < count; i++)
            peak_offer(&pool->peaks[i], pooling.peaks[worker][i]);
        free(pooling.peaks[worker]);
        free(pooling.values[worker]);
    }
    if (ok)
        choose_limit(pool, count);
    return ok;
}

void pool_free(Pool *pool) {
    free(pool->peaks);
    pool->peaks = NULL;
}

bool pool_same_frame(const Pool *a, const Pool *b) {
    return plane_equal(&a->plane, &b->plane) &&
           memcmp(&a->region, &b->region, sizeof(Region)) == 0 && a->per[DOWN] == b->per[DOWN] &&
           a->per[ACROSS] == b->per[ACROSS];
}

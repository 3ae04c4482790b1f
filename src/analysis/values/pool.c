#include "analysis/values/pool.h"

#include "analysis/values/sweep.h"

#include <float.h>
#include <math.h>

enum { STEP_VALUES = 1 << 16 };

/* A scale ends at the largest cell, or at HEADROOM times this quantile if that is less. */
#define USUAL_QUANTILE 0.98
#define HEADROOM 1.5

/* The peaks of even noise are all alike, and would glare at the end of a scale. */
#define LEAST_MEDIANS 2.5

/* Values are read in the array's own order: lines along `inner`, one after another along `outer`.
 * An item of the sweep is the band of lines that make one line of cells. */
typedef struct {
    Pool *pool;
    int outer, inner;
    void *values[MOST_WORKERS];
    bool failed;
    Error *error;
} Pooling;

void peak_offer(Peak *peak, Peak other) {
    if (other.position != NONE &&
        (peak->position == NONE ||
         (!isnan(peak->value) && !(fabs(other.value) <= fabs(peak->value)))))
        *peak = other;
}

static int64_t step_values(const Pool *pool) {
    return MAX(STEP_VALUES, pool->plane.array->long_run);
}

static void clear_peaks(Peak *peaks, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        peaks[i] = (Peak){0, NONE};
}

static Extent band_extent(void *context, int band) {
    const Pooling *pooling = context;
    const Pool *pool = pooling->pool;
    int64_t per = pool->per[pooling->outer], length = pool->region.count[pooling->inner];
    int64_t most = step_values(pool);
    return (Extent){MIN(per, pool->region.count[pooling->outer] - band * per) * length,
                    length > most ? most : most / length * length};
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

static void pool_line(const Pooling *pooling, Spot start, int64_t count, const void *values,
                      Peak *peaks) {
    const Pool *pool = pooling->pool;
    const Plane *plane = &pool->plane;
    Repr repr = plane->array->dtype->repr;
    int64_t per = pool->per[pooling->inner], first = plane_position(plane, start);
    int64_t skipped = start.at[pooling->inner] - pool->region.start[pooling->inner];
    if (plane_is_folded(plane))
        count =
            MIN(count, plane->length - start.at[DOWN] * plane->sizes[ACROSS] - start.at[ACROSS]);
    Peak *peak = &peaks[skipped / per];
    for (int64_t at = 0, edge = per - skipped % per; at < count; at = edge, edge += per, peak++)
        for (int64_t end = MIN(edge, count); !isnan(peak->value); at++) {
            if (peak->position != NONE)
                at = next_beyond(repr, values, at, end, fabs(peak->value));
            if (at == end)
                break;
            *peak =
                (Peak){repr_real(repr, values, at), first + at * plane->strides[pooling->inner]};
        }
}

static bool pool_step(void *context, const Step *step, Error *error) {
    Pooling *pooling = context;
    const Pool *pool = pooling->pool;
    int outer = pooling->outer, inner = pooling->inner;
    int64_t length = pool->region.count[inner];
    size_t size = repr_size(pool->plane.array->dtype->repr);
    if (!pooling->values[step->worker])
        pooling->values[step->worker] = mem_resize(NULL, step_values(pool), size);
    char *values = pooling->values[step->worker];
    if (step->opens_part)
        clear_peaks(step->part, pool->cells[inner]);
    for (int64_t at = step->first, end = at + step->count; at < end;) {
        Region part = pool->region;
        part.start[outer] += step->item * pool->per[outer] + at / length;
        part.start[inner] += at % length;
        part.count[inner] = MIN(length - at % length, end - at);
        part.count[outer] = part.count[inner] == length ? (end - at) / length : 1;
        if (!plane_read(&pool->plane, &part, values, error))
            return false;
        Spot start = {{part.start[DOWN], part.start[ACROSS]}};
        for (int64_t line = 0; line < part.count[outer]; line++, start.at[outer]++)
            pool_line(pooling, start, part.count[inner], values + line * part.count[inner] * size,
                      step->part);
        at += part.count[outer] * part.count[inner];
    }
    return true;
}

static void finish_band(void *context, int band, const void *parts, int count,
                        const Error *failure) {
    Pooling *pooling = context;
    if (failure) {
        pooling->failed = true;
        *pooling->error = *failure;
        return;
    }
    const Pool *pool = pooling->pool;
    int length = pool->cells[pooling->inner];
    for (int i = 0; i < count * length; i++)
        peak_offer(pooling->outer == DOWN ? pool_peak(pool, band, i % length)
                                          : pool_peak(pool, i % length, band),
                   ((const Peak *)parts)[i]);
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
    Pooling pooling = {pool, turned ? ACROSS : DOWN, turned ? DOWN : ACROSS, .error = error};
    for (int i = DOWN; i <= ACROSS; i++)
        pool->cells[i] = (int)ceil_div(pool->region.count[i], pool->per[i]);
    int count = pool->cells[DOWN] * pool->cells[ACROSS];
    pool->peaks = mem_array(Peak, count);
    clear_peaks(pool->peaks, count);
    Sweep sweep = {.count = pool->cells[pooling.outer],
                   .part_size = pool->cells[pooling.inner] * sizeof(Peak),
                   .extent = band_extent,
                   .step = pool_step,
                   .finish = finish_band,
                   .context = &pooling};
    bool ok = sweep_run(&sweep, progress, error) && !pooling.failed;
    for (int i = 0; i < MOST_WORKERS; i++)
        free(pooling.values[i]);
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

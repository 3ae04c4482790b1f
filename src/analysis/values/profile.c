#include "analysis/values/profile.h"

#include "analysis/values/sweep.h"

#include <math.h>
#include <uv.h>

/* A step sums a piece at a time in bands of its own, which then join the profile's. */
enum { PIECE = 32 * TILE };

typedef struct {
    Profile *profile;
    uv_mutex_t lock; /* for the profile's bands */
} Profiling;

static void raise_largest(Band *band, double size, int64_t position) {
    double ratio = size > 0 ? band->largest / size : 0;
    band->squares *= ratio * ratio;
    band->largest = size;
    band->largest_at = position;
}

/* It comes after all that the band has. */
static inline void add_value(Band *band, double value, int64_t position) {
    double size = fabs(value);
    if (!isfinite(size)) {
        if (!band->broken++)
            band->broken_at = position;
        return;
    }
    if (!band->finite++ || size > band->largest)
        raise_largest(band, size, position);
    double ratio = band->largest > 0 ? size / band->largest : 0;
    band->squares += ratio * ratio;
}

static void merge_band(Band *into, const Band *more) {
    if (more->broken && (!into->broken || more->broken_at < into->broken_at))
        into->broken_at = more->broken_at;
    into->broken += more->broken;
    if (!more->finite)
        return;
    bool is_earlier = more->largest == into->largest && more->largest_at < into->largest_at;
    if (!into->finite || more->largest > into->largest || is_earlier)
        raise_largest(into, more->largest, more->largest_at);
    double ratio = into->largest > 0 ? more->largest / into->largest : 0;
    into->squares += more->squares * ratio * ratio;
    into->finite += more->finite;
}

/* A walk through the array in row-major order. `bands` start at the first that it met, and go
 * round the end of the axis. */
typedef struct {
    const Profile *profile;
    Band *bands;
    int64_t position;
    int64_t left; /* values, until the next band */
    int band, own;
} Walk;

static int64_t values_in_a_row(const Profile *profile, int band) {
    return MIN(profile->per, profile->length - band * profile->per) * profile->stride;
}

static void walk_tile(Walk *shared, const double *values, int count) {
    Walk walk = *shared; /* a copy stays in registers */
    int bands = walk.profile->count;
    for (int i = 0; i < count; i++) {
        add_value(&walk.bands[walk.own], values[i], walk.position++);
        if (--walk.left)
            continue;
        walk.band = walk.band + 1 < bands ? walk.band + 1 : 0;
        walk.own = walk.own + 1 < bands ? walk.own + 1 : 0;
        walk.left = values_in_a_row(walk.profile, walk.band);
    }
    *shared = walk;
}

static void add_piece(Profiling *profiling, const Slab *slab, int64_t start) {
    Profile *profile = profiling->profile;
    int64_t end = MIN(start + PIECE, slab->count);
    int64_t position = slab->first + start;
    int first = profile_band_at(profile, position);
    int count = (int)MIN(profile->count, end - start);
    int64_t passed =
        position % (profile->length * profile->stride) - first * profile->per * profile->stride;
    Walk walk = {profile,  mem_array(Band, count),
                 position, values_in_a_row(profile, first) - passed,
                 first,    0};
    for (int64_t at = start; at < end; at += TILE) {
        double values[TILE];
        slab_reals(slab, at, slab_tile(slab, at), values);
        walk_tile(&walk, values, slab_tile(slab, at));
    }
    uv_mutex_lock(&profiling->lock);
    for (int i = 0; i < count && (walk.bands[i].finite || walk.bands[i].broken); i++)
        merge_band(&profile->bands[(first + i) % profile->count], &walk.bands[i]);
    uv_mutex_unlock(&profiling->lock);
    free(walk.bands);
}

static void add_slab(void *context, const Slab *slab, int worker) {
    (void)worker;
    for (int64_t start = 0; start < slab->count; start += PIECE)
        add_piece(context, slab, start);
}

double band_figure(const Band *band, Gauge gauge) {
    if (!band->finite)
        return NAN;
    if (gauge == GAUGE_LARGEST)
        return band->largest;
    return band->largest * sqrt(band->squares / (double)band->finite);
}

static double score(const Profile *profile, Gauge gauge, int band) {
    return profile->bands[band].broken ? INFINITY : band_figure(&profile->bands[band], gauge);
}

static bool outranks(const Profile *profile, Gauge gauge, int a, int b) {
    double ours = score(profile, gauge, a);
    double theirs = score(profile, gauge, b);
    return ours == theirs ? a < b : ours > theirs;
}

int profile_leader(const Profile *profile, Gauge gauge, int start, int end) {
    int leader = start;
    for (int band = start + 1; band < end; band++)
        if (outranks(profile, gauge, band, leader))
            leader = band;
    return leader;
}

int profile_next(const Profile *profile, Gauge gauge, int band, int direction) {
    bool down = direction > 0;
    int next = NONE;
    for (int other = 0; other < profile->count; other++) {
        bool is_beyond = other != band && outranks(profile, gauge, band, other) == down;
        if (is_beyond && (next == NONE || outranks(profile, gauge, other, next) == down))
            next = other;
    }
    return next;
}

static double find_median(const Profile *profile, Gauge gauge) {
    double *figures = mem_array(double, profile->count);
    int count = 0;
    for (int band = 0; band < profile->count; band++)
        if (profile->bands[band].finite)
            figures[count++] = band_figure(&profile->bands[band], gauge);
    sort_reals(figures, count);
    double median = count ? figures[(count - 1) / 2] / 2 + figures[count / 2] / 2 : NAN;
    free(figures);
    return median;
}

static void sum_up(Profile *profile) {
    for (int band = 0; band < profile->count; band++)
        if (profile->bands[band].broken)
            profile->broken++;
    for (Gauge gauge = 0; gauge < GAUGES; gauge++) {
        int *leaders = profile->leaders[gauge];
        profile->medians[gauge] = find_median(profile, gauge);
        leaders[0] = profile_leader(profile, gauge, 0, profile->count);
        for (int i = 1; i < PROFILE_LEADERS; i++)
            leaders[i] =
                i < profile->count ? profile_next(profile, gauge, leaders[i - 1], 1) : NONE;
    }
}

static Profile *profile_new(const Array *array, int axis) {
    Profile *profile = mem_new(Profile);
    *profile = (Profile){.axis = axis, .length = array->rank ? array->shape[axis] : 1, .stride = 1};
    for (int later = axis + 1; later < array->rank; later++)
        profile->stride *= array->shape[later];
    profile->per = ceil_div(profile->length, PROFILE_MOST_BANDS);
    profile->count = (int)ceil_div(profile->length, profile->per);
    profile->bands = mem_array(Band, profile->count);
    return profile;
}

Profile *profile_scan(const Array *array, int axis, Progress *progress, Error *error) {
    Profiling profiling = {.profile = profile_new(array, axis)};
    uv_mutex_init(&profiling.lock);
    bool ok = sweep_array(array, add_slab, &profiling, progress, error);
    uv_mutex_destroy(&profiling.lock);
    if (!ok) {
        profile_free(profiling.profile);
        return NULL;
    }
    sum_up(profiling.profile);
    return profiling.profile;
}

void profile_free(Profile *profile) {
    if (profile)
        free(profile->bands);
    free(profile);
}

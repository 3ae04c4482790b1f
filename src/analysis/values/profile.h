/* The largest magnitude and the RMS at each index of one axis, over all the other axes: of a
 * matrix, those of each row or each column. It is how outlier channels are found. */
#pragma once

#include "base/progress.h"
#include "tensor/array.h"

typedef enum { GAUGE_LARGEST, GAUGE_RMS, GAUGES } Gauge;

/* The values at one index. All zeros has none. */
typedef struct {
    int64_t finite, broken;        /* the broken are NaN or infinite */
    double largest;                /* magnitude, of the finite */
    double squares;                /* their sum, in units of `largest` so that it cannot overflow */
    int64_t largest_at, broken_at; /* row-major positions of the first */
} Band;

enum { PROFILE_MOST_BANDS = 1 << 19, PROFILE_LEADERS = 12 };

typedef struct {
    int axis;
    int64_t length, stride; /* of that axis */
    int64_t per;            /* indices in a band: 1, unless that makes too many */
    int count;
    Band *bands;
    int broken;                           /* bands with a NaN or an infinity */
    double medians[GAUGES];               /* NaN without finite values */
    int leaders[GAUGES][PROFILE_LEADERS]; /* the first bands by rank, and then NONE */
} Profile;

/* One pass on all cores, over an array of numbers that is not empty. A scalar has one band. */
Profile *profile_scan(const Array *array, int axis, Progress *progress, Error *error);
void profile_free(Profile *profile); /* takes NULL */

/* Of its finite values; NaN if it has none. */
double band_figure(const Band *band, Gauge gauge);

/* Its first NaN or infinity, or else its value of largest magnitude. */
static inline int64_t band_position(const Band *band) {
    return band->broken ? band->broken_at : band->largest_at;
}

/* The band that holds a row-major position. */
static inline int profile_band_at(const Profile *profile, int64_t position) {
    return (int)(position / profile->stride % profile->length / profile->per);
}

/* Bands rank by their figure, the largest first. The broken come before all, and of equals the
 * earlier. This is the first by rank of those from `start` to `end`. */
int profile_leader(const Profile *profile, Gauge gauge, int start, int end);

/* The band one rank further down for a `direction` of 1, or up for -1. NONE at the ends. */
int profile_next(const Profile *profile, Gauge gauge, int band, int direction);

/* Max pooling: a region of a plane, shrunk to a picture. Each cell keeps the value of largest
 * magnitude among all that it covers, so no outlier is lost. NaN beats infinity, and the first of
 * equals stays. */
#pragma once

#include "analysis/values/plane.h"
#include "base/progress.h"

typedef struct {
    double value;     /* of a complex one, the magnitude */
    int64_t position; /* row-major, or NONE for a cell past the end of a folded axis */
} Peak;

/* Makes `peak` the one of the two that a cell would keep. */
void peak_offer(Peak *peak, Peak other);

/* The caller sets the first three, and the rest to zero. */
typedef struct {
    Plane plane;
    Region region;
    int64_t per[2]; /* the values that a cell covers, down and across */

    int cells[2];
    Peak *peaks;
    double limit; /* the magnitude at which a colour scale should end; a few cells may exceed it */
    bool negative, clipped, nan, inf; /* whether any cell is */
} Pool;

/* On all cores. The array is one of numbers. */
bool pool_fill(Pool *pool, Progress *progress, Error *error);
void pool_free(Pool *pool);

/* True when both were asked for the same picture. */
bool pool_same_frame(const Pool *a, const Pool *b);

static inline Peak *pool_peak(const Pool *pool, int64_t row, int64_t column) {
    return &pool->peaks[row * pool->cells[ACROSS] + column];
}

/* Exact statistics of an array. */
#pragma once

#include "tensor/array.h"

/* min to l2 are over the finite values (of complex ones, the magnitudes), and NaN where there are
 * too few. Positions are row-major, of the first such value, and NONE where there is none. */
typedef struct Stats {
    int64_t count, nan, inf, zeros;
    double min, max, mean, std, l2; /* std divides by n - 1 */
    int64_t min_at, max_at, nan_at, inf_at;
} Stats;

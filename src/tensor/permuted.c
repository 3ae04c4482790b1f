#include "tensor/permuted.h"

#include <math.h>

const Permutation *permuted_find(const Array *array) {
    const Reader *reader = array->reader;
    return reader && reader->ops->permutation ? reader->ops->permutation(array) : NULL;
}

const Array *permuted_any_order(const Array *array) {
    const Permutation *permutation = permuted_find(array);
    return permutation ? &permutation->stored : array;
}

const Permutation *permuted_alike(const Array *a, const Array *b) {
    const Permutation *first = permuted_find(a);
    const Permutation *second = permuted_find(b);
    bool alike = first && second && array_same_shape(&first->stored, &second->stored) &&
                 memcmp(first->steps, second->steps, first->stored.rank * sizeof(int64_t)) == 0;
    return alike ? first : NULL;
}

int64_t permuted_position(const Permutation *permutation, int64_t stored_position) {
    int64_t index[LIMIT_RANK];
    int64_t position = 0;
    array_unravel(&permutation->stored, stored_position, index);
    for (int axis = 0; axis < permutation->stored.rank; axis++)
        position += index[axis] * permutation->steps[axis];
    return position;
}

typedef enum { SOUGHT_EQUAL, SOUGHT_NAN, SOUGHT_INFINITE } Sought;

/* The index of the first such value, or `count`. */
static int seek(const double *values, int count, Sought sought, double value) {
    int i = 0;
    if (sought == SOUGHT_EQUAL)
        while (i < count && values[i] != value)
            i++;
    else
        while (i < count && !(sought == SOUGHT_NAN ? isnan(values[i]) : isinf(values[i])))
            i++;
    return i;
}

/* Of the slab's values that are sought, the first in the array's order. Along a row of the
 * storage positions only rise, so each row has one candidate. */
static int64_t locate(const Permutation *permutation, const Slab *slab, Sought sought,
                      double value) {
    int64_t row = permutation->stored.shape[permutation->stored.rank - 1];
    int64_t best = INT64_MAX;
    double values[TILE];
    for (int64_t at = 0; at < slab->count; at += TILE) {
        if (stats_tile_lacks(slab, at, sought == SOUGHT_EQUAL ? value : NAN))
            continue;
        int count = slab_tile(slab, at);
        slab_reals(slab, at, count, values);
        for (int64_t i = 0; i < count;) {
            i += seek(values + i, count - (int)i, sought, value);
            if (i == count)
                break;
            int64_t found = slab->first + at + i;
            int64_t position = permuted_position(permutation, found);
            best = MIN(best, position);
            i += row - found % row;
        }
    }
    return best;
}

/* An extreme that cannot beat or equal that of `stats` is left where it is: merging drops it. */
static void add_slab(Stats *stats, const Slab *slab, const Permutation *permutation) {
    Stats more = stats_none();
    stats_add_slab(&more, slab);
    if (stats_finite(&more) && !(more.min > stats->min))
        more.min_at = locate(permutation, slab, SOUGHT_EQUAL, more.min);
    if (stats_finite(&more) && !(more.max < stats->max))
        more.max_at = locate(permutation, slab, SOUGHT_EQUAL, more.max);
    if (more.nan)
        more.nan_at = locate(permutation, slab, SOUGHT_NAN, 0);
    if (more.inf)
        more.inf_at = locate(permutation, slab, SOUGHT_INFINITE, 0);
    stats_merge(stats, &more);
}

bool permuted_add_stats(Stats *stats, Slab *slab, const Permutation *permutation, int64_t first,
                        int64_t count, Error *error) {
    int64_t grain = slab_grain(&permutation->stored);
    int64_t end = first + count;
    for (; first < end; first += grain) {
        if (!slab_read(slab, &permutation->stored, first, MIN(grain, end - first), error))
            return false;
        add_slab(stats, slab, permutation);
    }
    return true;
}

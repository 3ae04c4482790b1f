#include "analysis/values/nonfinite.h"

#include "analysis/values/sweep.h"
#include "tensor/stats.h"

#include <math.h>

/* The sweep starts at the slab that holds `from`. Distances count from there, round the end. */
typedef struct {
    const Array *array;
    int64_t from, grain, span; /* `span` is the array's count in whole grains */
    _Atomic int64_t nearest;
} Search;

static Extent extent(void *context, int item) {
    (void)item;
    return (Extent){((Search *)context)->span, ((Search *)context)->grain, 0};
}

static void note(Search *search, int64_t position) {
    int64_t distance = (position - search->from + search->span) % search->span;
    for (int64_t nearest = search->nearest; distance < nearest;)
        if (atomic_compare_exchange_weak(&search->nearest, &nearest, distance))
            break;
}

/* The run that the step at `distance` reads. It is empty once something nearer has been found. */
static Range find_run(const Search *search, int64_t distance) {
    int64_t lead = search->from % search->grain;
    int64_t first = (search->from - lead + distance) % search->span;
    if (distance - lead > search->nearest)
        return (Range){first, 0, 1};
    return (Range){first, MIN(search->grain, search->array->count - first), 1};
}

static void add_needs(void *context, int item, int64_t first, int64_t count, Needs *needs) {
    const Search *search = context;
    (void)item, (void)count;
    Range run = find_run(search, first);
    array_add_run_needs(search->array, run.start, run.count, needs);
}

static bool is_remote(void *context, int item) {
    (void)item;
    return array_is_remote(((const Search *)context)->array);
}

static bool search_step(void *context, const Step *step, Error *error) {
    Search *search = context;
    Range run = find_run(search, step->first);
    if (!run.count)
        return true;
    Slab *slab = step->slabs;
    if (!slab_read(slab, search->array, run.start, run.count, error))
        return false;
    Stats stats = stats_none();
    stats_add_slab(&stats, slab);
    for (int64_t at = 0; stats.nan + stats.inf && at < slab->count; at += TILE) {
        double values[TILE];
        slab_reals(slab, at, slab_tile(slab, at), values);
        for (int i = 0; i < slab_tile(slab, at); i++)
            if (!isfinite(values[i]))
                note(search, run.start + at + i);
    }
    return true;
}

bool nonfinite_next(const Array *array, int64_t after, int64_t *found, Progress *progress,
                    Error *error) {
    *found = NONE;
    if (!array_check_readable(array, error))
        return false;
    if (!array->count || !repr_is_floating(array->dtype->repr))
        return true;
    int64_t grain = slab_grain(array);
    int64_t span = ceil_div(array->count, grain) * grain;
    Search search = {array, (after + 1) % array->count, grain, span, span};
    Sweep sweep = {1, 1, extent, search_step, NULL, add_needs, is_remote, &search};
    if (!sweep_run(&sweep, progress, error))
        return false;
    if (search.nearest < span)
        *found = (search.from + search.nearest) % span;
    return true;
}

/* A sweep of one array, slab by slab. */
#include "analysis/values/sweep.h"

typedef struct {
    const Array *array;
    SlabTaker *take;
    void *context;
} OneArray;

static Extent extent_of_array(void *context, int item) {
    const OneArray *one = context;
    (void)item;
    return (Extent){one->array->count, slab_grain(one->array), 0};
}

static bool read_slab(void *context, const Step *step, Error *error) {
    const OneArray *one = context;
    if (!slab_read(step->slabs, one->array, step->first, step->count, error))
        return false;
    one->take(one->context, step->slabs, step->worker);
    return true;
}

static void add_slab_needs(void *context, int item, int64_t first, int64_t count, Needs *needs) {
    (void)item;
    array_add_run_needs(((const OneArray *)context)->array, first, count, needs);
}

static bool is_remote(void *context, int item) {
    (void)item;
    return array_is_remote(((const OneArray *)context)->array);
}

bool sweep_array(const Array *array, SlabTaker *take, void *context, Progress *progress,
                 Error *error) {
    OneArray one = {array, take, context};
    Sweep sweep = {1, 1, extent_of_array, read_slab, NULL, add_slab_needs, is_remote, &one};
    return sweep_run(&sweep, progress, error);
}

#include "analysis/values/scan.h"

#include "analysis/values/sweep.h"
#include "tensor/dead_rows.h"
#include "tensor/permuted.h"

enum { SHORTEST_ROW = 8 }; /* shorter ones are zero by chance */

typedef struct {
    const Array *const *arrays;
    const int *indices; /* what the callback knows them by; or NULL */
    bool find_dead_rows;
    ScanCallback *callback;
    void *context;
    Progress *progress;
} Scan;

/* Integers past 2^53 can be equal as doubles, so the extremes of 64-bit ones are located here. */
typedef struct {
    bool found;
    uint64_t min, max; /* signed ones with their sign bit flipped, which keeps their order */
    int64_t min_at, max_at;
} Extremes;

typedef struct {
    Stats stats;
    DeadRows rows;
    Extremes extremes;
} Part;

/* `more` comes after `into`. */
static void extremes_merge(Extremes *into, const Extremes *more) {
    if (!into->found)
        *into = *more;
    if (more->found && more->min < into->min) {
        into->min = more->min;
        into->min_at = more->min_at;
    }
    if (more->found && more->max > into->max) {
        into->max = more->max;
        into->max_at = more->max_at;
    }
}

static void extremes_add_slab(Extremes *extremes, const Slab *slab) {
    if (slab->dtype != DTYPE(I64) && slab->dtype != DTYPE(U64))
        return;
    uint64_t flip = slab->dtype == DTYPE(I64) ? UINT64_C(1) << 63 : 0;
    for (int64_t i = 0, at = slab->first; i < slab->count; i++, at++) {
        uint64_t value = load_le(slab->data + i * sizeof value, sizeof value) ^ flip;
        extremes_merge(extremes, &(Extremes){true, value, value, at, at});
    }
}

static bool is_read_in_slabs(const Array *array) {
    Error ignored;
    return array->count && array_check_readable(array, &ignored) &&
           array->dtype->repr != REPR_TEXT && !array->reader->ops->stats;
}

/* 0 if dead rows are not looked for. */
static int64_t row_length(const Scan *scan, const Array *array) {
    int64_t length = array->rank >= 2 && array->count ? array->count / array->shape[0] : 0;
    return scan->find_dead_rows && length >= SHORTEST_ROW ? length : 0;
}

static Extent extent_of(void *context, int item) {
    const Array *array = ((const Scan *)context)->arrays[item];
    if (is_read_in_slabs(array))
        return (Extent){array->count, slab_grain(array), 0};
    return (Extent){array->reader ? array->count : 0, MAX(array->count, 1), 0};
}

/* The values are fetched only if there are zeros enough for a dead row. */
static bool ask_reader(const Scan *scan, const Array *array, Part *part, Slab *slab, Error *error) {
    if (!array->reader->ops->stats(array, &part->stats, error))
        return false;
    int64_t length = row_length(scan, array), grain = slab_grain(array);
    if (!length || part->stats.zeros < length || part->stats.zeros == array->count)
        return true;
    for (int64_t first = 0; first < array->count; first += grain) {
        if (!progress_step(scan->progress, 0, error) ||
            !slab_read(slab, array, first, MIN(grain, array->count - first), error))
            return false;
        dead_rows_add_slab(&part->rows, slab, length);
    }
    return true;
}

/* A step's statistics are of that share of the storage, and its rows of that share of the array. */
static bool scan_permuted(const Scan *scan, const Array *array, const Step *step, Error *error) {
    Part *part = step->part;
    return permuted_add_stats(&part->stats, step->slabs, permuted_find(array), step->first,
                              step->count, error) &&
           (!row_length(scan, array) ||
            dead_rows_add_run(&part->rows, step->slabs, array, step->first, step->count, error));
}

static bool take_step(void *context, const Step *step, Error *error) {
    const Scan *scan = context;
    const Array *array = scan->arrays[step->item];
    Part *part = step->part;
    if (step->opens_part)
        part->stats = stats_none();
    if (!array_check_readable(array, error))
        return false;
    if (!array->count || array->dtype->repr == REPR_TEXT) {
        part->stats.count = array->count;
        return true;
    }
    if (array->reader->ops->stats)
        return ask_reader(scan, array, part, step->slabs, error);
    if (permuted_find(array))
        return scan_permuted(scan, array, step, error);
    if (!slab_read(step->slabs, array, step->first, step->count, error))
        return false;
    int64_t zeros = part->stats.zeros, length = row_length(scan, array);
    stats_add_slab(&part->stats, step->slabs);
    extremes_add_slab(&part->extremes, step->slabs);
    if (length && part->stats.zeros > zeros)
        dead_rows_add_slab(&part->rows, step->slabs, length);
    else if (length)
        dead_rows_merge(&part->rows,
                        &(DeadRows){.start = step->first, .end = step->first + step->count},
                        length);
    return true;
}

static void add_needs(void *context, int item, int64_t first, int64_t count, Needs *needs) {
    const Array *array = ((const Scan *)context)->arrays[item];
    array_add_run_needs(permuted_any_order(array), first, count, needs);
}

static bool is_remote(void *context, int item) {
    return array_is_remote(((const Scan *)context)->arrays[item]);
}

static void finish(void *context, int item, const void *results, int count, const Error *failure) {
    const Scan *scan = context;
    const Part *parts = results;
    int64_t length = row_length(scan, scan->arrays[item]);
    Part whole = parts[0];
    for (int i = 1; i < count && !failure; i++) {
        stats_merge(&whole.stats, &parts[i].stats);
        extremes_merge(&whole.extremes, &parts[i].extremes);
        if (length)
            dead_rows_merge(&whole.rows, &parts[i].rows, length);
    }
    if (whole.extremes.found) {
        whole.stats.min_at = whole.extremes.min_at;
        whole.stats.max_at = whole.extremes.max_at;
    }
    Scanned scanned = {whole.stats, whole.rows.count, whole.rows.first,
                       failure ? failure->text : NULL};
    scan->callback(scan->context, scan->indices ? scan->indices[item] : item, &scanned);
}

static bool run(Scan *scan, int count, Error *error) {
    Sweep sweep = {count, sizeof(Part), extent_of, take_step, finish, add_needs, is_remote, scan};
    return sweep_run(&sweep, scan->progress, error);
}

bool scan_arrays(const Array *const *arrays, int count, bool find_dead_rows, ScanCallback *callback,
                 void *context, Progress *progress, Error *error) {
    return run(&(Scan){arrays, NULL, find_dead_rows, callback, context, progress}, count, error);
}

bool scan_tensors(const Model *model, const int *tensors, int count, ScanCallback *callback,
                  void *context, Progress *progress, Error *error) {
    const Array **arrays = mem_array(const Array *, count);
    for (int i = 0; i < count; i++)
        arrays[i] = tensor_array(model_tensor(model, tensors[i]));
    bool ok = run(&(Scan){arrays, tensors, false, callback, context, progress}, count, error);
    free(arrays);
    return ok;
}

typedef struct {
    Stats *stats;
    Error *error;
    bool ok;
} Single;

static void keep_single(void *context, int index, const Scanned *scanned) {
    (void)index;
    Single *single = context;
    *single->stats = scanned->stats;
    single->ok = !scanned->failure || fail(single->error, "%s", scanned->failure);
}

bool scan_stats(const Array *array, Stats *stats, Progress *progress, Error *error) {
    Single single = {stats, error, false};
    return scan_arrays(&array, 1, false, keep_single, &single, progress, error) && single.ok;
}

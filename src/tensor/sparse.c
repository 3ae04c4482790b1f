#include "tensor/sparse.h"

#include "tensor/stats.h"
#include "tensor/stored.h"

#include <stdatomic.h>

/* The stored values, by rising position. */
typedef struct {
    int64_t count;
    int64_t *positions;
    char *values;
} Entries;

typedef struct {
    Reader reader;
    const SparseLayout *layout;
    _Atomic(Entries *) entries;
} Sparse;

int64_t *sparse_read_indices(const Array *indices, Error *error) {
    int64_t *numbers = mem_array(int64_t, indices->count);
    if (array_read_run(indices, 0, indices->count, numbers, error))
        return numbers;
    free(numbers);
    return NULL;
}

int64_t sparse_position(const Array *dense, int rank, const int64_t *index, int64_t step) {
    int64_t position = 0;
    for (int axis = 0; axis < rank; axis++, index += step) {
        if (*index < 0 || *index >= dense->shape[axis])
            return NONE;
        position = position * dense->shape[axis] + *index;
    }
    return position;
}

static void free_entries(Entries *entries) {
    if (entries) {
        free(entries->positions);
        free(entries->values);
    }
    free(entries);
}

/* False for a type whose sums would have to be rounded, or to wrap. */
static bool add_value(const DType *dtype, void *sum, const void *value) {
    if (dtype == DTYPE(F32))
        *(float *)sum += *(const float *)value;
    else if (dtype == DTYPE(F64))
        *(double *)sum += *(const double *)value;
    else if (dtype == DTYPE(I64))
        *(uint64_t *)sum += *(const uint64_t *)value;
    else
        return false;
    return true;
}

typedef struct {
    int64_t position, index;
} Placed;

static int by_position(const void *left, const void *right) {
    const Placed *a = left;
    const Placed *b = right;
    return a->position != b->position ? COMPARE(a->position, b->position)
                                      : COMPARE(a->index, b->index);
}

static bool sort_entries(Entries *entries, const SparseLayout *layout, Error *error) {
    const DType *dtype = layout->values.dtype;
    size_t size = repr_size(dtype->repr);
    Placed *order = mem_array(Placed, entries->count);
    for (int64_t i = 0; i < entries->count; i++)
        order[i] = (Placed){entries->positions[i], i};
    qsort(order, entries->count, sizeof *order, by_position);
    char *sorted = mem_zeroed(entries->count, size);
    int64_t kept = 0;
    bool ok = true;
    for (int64_t i = 0; ok && i < entries->count; i++) {
        const char *value = entries->values + order[i].index * size;
        if (i && order[i].position == order[i - 1].position) {
            ok = (layout->sums && add_value(dtype, sorted + (kept - 1) * size, value)) ||
                 fail(error, "%s: a sparse tensor has the same index twice", layout->file);
        } else {
            memcpy(sorted + kept * size, value, size);
            entries->positions[kept++] = order[i].position;
        }
    }
    free(order);
    free(entries->values);
    entries->values = sorted;
    entries->count = kept;
    return ok;
}

static bool read_entries(Entries *entries, const Array *array, const SparseLayout *layout,
                         Error *error) {
    int64_t count = entries->count = layout->values.count;
    entries->positions = mem_array(int64_t, count);
    entries->values = mem_zeroed(count, repr_size(array->dtype->repr));
    if (count && (!layout->locate(layout, array, entries->positions, error) ||
                  !array_read_run(&layout->values, 0, count, entries->values, error)))
        return false;
    bool rising = true;
    for (int64_t i = 0; i < count; i++) {
        if (entries->positions[i] == NONE)
            return fail(error, "%s: a sparse tensor has an index outside its shape", layout->file);
        rising &= !i || entries->positions[i] > entries->positions[i - 1];
    }
    return rising || sort_entries(entries, layout, error);
}

static const Entries *entries_of(const Array *array, Error *error) {
    Sparse *sparse = (Sparse *)array->reader;
    if (sparse->entries)
        return sparse->entries;
    Entries *fresh = mem_new(Entries);
    Entries *none = NULL;
    bool ok = read_entries(fresh, array, sparse->layout, error);
    if (!ok || !atomic_compare_exchange_strong(&sparse->entries, &none, fresh))
        free_entries(fresh);
    return ok ? sparse->entries : NULL;
}

static int64_t first_from(const Entries *entries, int64_t position) {
    int64_t low = 0;
    int64_t high = entries->count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (entries->positions[middle] < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Where the element at `position` comes in the window, or NONE. */
static int64_t place_in_window(const Array *array, const Window *window, int64_t position) {
    int64_t index[LIMIT_RANK];
    int64_t place = 0;
    array_unravel(array, position, index);
    for (int axis = 0; axis < array->rank; axis++) {
        Range range = window->axes[axis];
        int64_t distance = index[axis] - range.start;
        int64_t step = range.count > 1 ? range.step : 1;
        if (distance % step || distance / step < 0 || distance / step >= range.count)
            return NONE;
        place = place * range.count + distance / step;
    }
    return place;
}

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    const Entries *entries = entries_of(array, error);
    if (!entries)
        return false;
    size_t size = repr_size(array->dtype->repr);
    int64_t count = window_count(window, array->rank);
    int64_t first = 0;
    int64_t last = 0;
    memset(out, 0, count * size);
    for (int64_t i = 0; array->dtype->repr == REPR_TEXT && i < count; i++)
        ((const char **)out)[i] = "";
    for (int axis = 0; axis < array->rank; axis++) {
        Range range = window->axes[axis];
        int64_t end = range.start + (range.count - 1) * range.step;
        first = first * array->shape[axis] + MIN(range.start, end);
        last = last * array->shape[axis] + MAX(range.start, end);
    }
    bool is_run = last - first + 1 == count;
    for (int axis = 0; axis < array->rank; axis++)
        is_run &= window->axes[axis].step > 0;
    for (int64_t i = first_from(entries, first), end = first_from(entries, last + 1); i < end;
         i++) {
        int64_t position = entries->positions[i];
        int64_t place = is_run ? position - first : place_in_window(array, window, position);
        if (place != NONE)
            memcpy((char *)out + place * size, entries->values + i * size, size);
    }
    return true;
}

/* Those of the elements that are not stored. */
static Stats stats_of_gaps(const Array *array, const Entries *entries) {
    int64_t count = array->count - entries->count;
    int64_t first = 0;
    while (first < entries->count && entries->positions[first] == first)
        first++;
    Stats stats = stats_none();
    if (!count)
        return stats;
    stats.count = stats.zeros = count;
    stats.min = stats.max = stats.mean = stats.l2 = 0;
    stats.std = count > 1 ? 0 : stats.std;
    stats.min_at = stats.max_at = first;
    return stats;
}

/* The dense tensor may be a million times the size of what is stored. */
static bool read_stats(const Array *array, Stats *stats, Error *error) {
    const Entries *entries = entries_of(array, error);
    if (!entries)
        return false;
    Arena scratch = {0};
    Slab slab = {0};
    Array stored = {array->dtype, &entries->count, 1, .count = entries->count};
    stored_attach_decoded(&stored, &scratch, entries->values);
    *stats = stats_none();
    bool ok = true;
    for (int64_t at = 0, grain = slab_grain(&stored); ok && at < stored.count; at += grain)
        if ((ok = slab_read(&slab, &stored, at, MIN(grain, stored.count - at), error)))
            stats_add_slab(stats, &slab);
    slab_free(&slab);
    arena_free(&scratch);
    int64_t *places[] = {&stats->min_at, &stats->max_at, &stats->nan_at, &stats->inf_at};
    for (int i = 0; i < COUNT_OF(places); i++)
        if (*places[i] != NONE)
            *places[i] = entries->positions[*places[i]];
    Stats gaps = stats_of_gaps(array, entries);
    stats_merge(stats, &gaps);
    return ok;
}

/* The first read takes all that is stored, and later ones nothing. */
static void add_needs(const Array *array, const Window *window, Needs *needs) {
    (void)window;
    const Sparse *sparse = (const Sparse *)array->reader;
    if (sparse->entries)
        return;
    array_add_needs(&sparse->layout->starts, NULL, needs);
    array_add_needs(&sparse->layout->indices, NULL, needs);
    array_add_needs(&sparse->layout->values, NULL, needs);
}

static void free_sparse(void *sparse) {
    free_entries(((Sparse *)sparse)->entries);
}

void sparse_attach(Array *array, Arena *arena, const SparseLayout *layout) {
    static const ReaderOps ops = {.window = read_window, .needs = add_needs, .stats = read_stats};
    Sparse *sparse = arena_new(arena, Sparse);
    sparse->reader.ops = &ops;
    sparse->layout = layout;
    arena_defer(arena, free_sparse, sparse);
    array->reader = &sparse->reader;
}

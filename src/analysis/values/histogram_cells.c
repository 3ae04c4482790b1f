#include "analysis/values/histogram_cells.h"

#include "analysis/values/sweep.h"
#include "tensor/permuted.h"

#include <float.h>
#include <math.h>

enum {
    CELLS = 1 << 16,
    RELATIVE_SHIFT = 44, /* leaves a double its exponent and eight bits of mantissa */
};

typedef struct {
    int64_t even[CELLS];
    int64_t relative[2][CELLS]; /* positive and negative, from the largest magnitude down */
} Counts;

typedef struct Counting Counting;
struct Counting {
    const Array *array;
    const Stats *stats;
    void (*count_tile)(const Counting *counting, const Slab *slab, int64_t at, Counts *counts);
    /* Even cell i starts at (origin + i) * width. The width is a power of two, so that is exact. */
    double width, origin;
    int64_t top; /* the key of the largest magnitude */
    Counts *counts[MOST_WORKERS];
};

static int64_t key_of(double value) {
    return (int64_t)((load_le(&value, sizeof value) & INT64_MAX) >> RELATIVE_SHIFT);
}

static double magnitude_of(int64_t key) {
    uint64_t bits = (uint64_t)key << RELATIVE_SHIFT;
    double magnitude;
    memcpy(&magnitude, &bits, sizeof magnitude);
    return magnitude;
}

static void count_patterns(const Counting *counting, const Slab *slab, int64_t at, Counts *counts) {
    (void)counting;
    const uint8_t *stored = slab_stored(slab, at);
    int count = slab_tile(slab, at);
    if (slab->dtype->block_bytes == 1)
        for (int i = 0; i < count; i++)
            counts->even[stored[i]]++;
    else
        for (int i = 0; i < count; i++)
            counts->even[load_le(stored + 2 * i, 2)]++;
}

/* A live array may have changed since its statistics were taken: what lies outside is left out. */
static void count_values(const Counting *counting, const Slab *slab, int64_t at, Counts *counts) {
    double values[TILE], min = counting->stats->min, max = counting->stats->max;
    double per_width = 1 / counting->width;
    int64_t origin = (int64_t)counting->origin, top = counting->top;
    int count = slab_tile(slab, at);
    slab_reals(slab, at, count, values);
    for (int i = 0; i < count; i++) {
        double value = values[i];
        if (!(value >= min && value <= max))
            continue;
        int64_t cell = (int64_t)(value * per_width);
        cell -= (double)cell * counting->width > value;
        counts->even[cell - origin]++;
        counts->relative[value < 0][MIN(top - key_of(value), CELLS - 1)] += value != 0;
    }
}

static void count_slab(void *context, const Slab *slab, int worker) {
    Counting *counting = context;
    if (!counting->counts[worker])
        counting->counts[worker] = mem_new(Counts);
    for (int64_t at = 0; at < slab->count; at += TILE)
        counting->count_tile(counting, slab, at, counting->counts[worker]);
}

/* For the caller to free. */
static Counts *count_all(Counting *counting, Progress *progress, Error *error) {
    bool ok = sweep_array(counting->array, count_slab, counting, progress, error);
    Counts *total = ok ? mem_new(Counts) : NULL;
    for (int worker = 0; worker < MOST_WORKERS; worker++) {
        const Counts *own = counting->counts[worker];
        for (int i = 0; total && own && i < CELLS; i++) {
            total->even[i] += own->even[i];
            total->relative[0][i] += own->relative[0][i];
            total->relative[1][i] += own->relative[1][i];
        }
        free(counting->counts[worker]);
    }
    return total;
}

static int by_low(const void *a, const void *b) {
    return COMPARE(((const Bin *)a)->low, ((const Bin *)b)->low);
}

static void add_value(CellVec *cells, double value, int64_t count) {
    if (count && isfinite(value))
        vec_push(cells, {value, value, count});
}

/* Sorts cells of one value each, and joins those that are equal. */
static void sort_values(CellVec *cells) {
    if (cells->count)
        qsort(cells->items, cells->count, sizeof(Bin), by_low);
    int kept = 0;
    for (int i = 0; i < cells->count; i++)
        if (kept && cells->items[kept - 1].low == cells->items[i].low)
            cells->items[kept - 1].count += cells->items[i].count;
        else
            cells->items[kept++] = cells->items[i];
    cells->count = kept;
}

static void finish_values(Cells *cells) {
    sort_values(&cells->even);
    for (int i = 0; i < cells->even.count; i++)
        if (cells->even.items[i].low != 0)
            add_value(&cells->magnitudes, fabs(cells->even.items[i].low),
                      cells->even.items[i].count);
    sort_values(&cells->magnitudes);
}

static bool list_values(Cells *cells, const Array *array, Error *error) {
    void *values = mem_zeroed(array->count, repr_size(array->dtype->repr));
    bool ok = array_fetch_run(array, 0, array->count, values, error);
    for (int64_t i = 0; ok && i < array->count; i++)
        add_value(&cells->even, repr_real(array->dtype->repr, values, i), 1);
    free(values);
    finish_values(cells);
    return ok;
}

static void list_patterns(Cells *cells, const DType *dtype, const Counts *counts) {
    for (uint32_t pattern = 0; pattern < 1U << 8 * dtype->block_bytes; pattern++) {
        _Alignas(double) char value[REPR_LARGEST];
        dtype->decode((const uint8_t *)&pattern, 1, value);
        add_value(&cells->even, repr_real(dtype->repr, value, 0), counts->even[pattern]);
    }
    finish_values(cells);
}

static void add_cell(CellVec *cells, double low, double high, int64_t count, double min,
                     double max) {
    if (count)
        vec_push(cells, {fmax(low, min), fmin(high, max), count});
}

static void list_relative(Cells *cells, const Counting *counting, const Counts *counts) {
    const Stats *stats = counting->stats;
    int used = (int)MIN(counting->top + 1, CELLS);
    for (int at = -used; at < used; at++) {
        int i = at < 0 ? at + used : used - 1 - at;
        double low = i == used - 1 ? DBL_TRUE_MIN : magnitude_of(counting->top - i);
        double high = nextafter(magnitude_of(counting->top - i + 1), 0);
        if (at < 0) {
            add_cell(&cells->relative, -high, -low, counts->relative[1][i], stats->min, stats->max);
            continue;
        }
        add_value(&cells->relative, 0, at ? 0 : stats->zeros);
        add_cell(&cells->relative, low, high, counts->relative[0][i], stats->min, stats->max);
        add_cell(&cells->magnitudes, low, high, counts->relative[0][i] + counts->relative[1][i], 0,
                 fmax(-stats->min, stats->max));
    }
}

static void list_ranges(Cells *cells, const Counting *counting, const Counts *counts) {
    bool single = counting->width == 1 && !repr_is_floating(counting->array->dtype->repr);
    for (int i = 0; i < CELLS; i++) {
        double low = (counting->origin + i) * counting->width;
        double high = nextafter((counting->origin + i + 1) * counting->width, -INFINITY);
        add_cell(&cells->even, low, single ? low : high, counts->even[i], counting->stats->min,
                 counting->stats->max);
    }
    if (single)
        finish_values(cells);
    else
        list_relative(cells, counting, counts);
}

/* The narrowest cells that cover the values, but none narrower than the step between two. */
static void lay_grid(Counting *counting) {
    double min = counting->stats->min, max = counting->stats->max, largest = fmax(-min, max);
    double finest = repr_is_floating(counting->array->dtype->repr) ? DBL_MIN : 1;
    double needed = fmax(max / (CELLS - 4) - min / (CELLS - 4), largest * DBL_EPSILON);
    counting->width = needed <= finest ? finest : ldexp(2, ilogb(needed));
    counting->origin = floor(min / counting->width) - 1;
    counting->top = key_of(largest);
}

bool cells_count(Cells *cells, const Array *array, const Stats *stats, Progress *progress,
                 Error *error) {
    array = permuted_any_order(array);
    const DType *dtype = array->dtype;
    if (!isfinite(stats->min) || !isfinite(stats->max) || stats->min >= stats->max) {
        add_value(&cells->even, stats->min, stats_finite(stats));
        finish_values(cells);
        return true;
    }
    if (array->count <= CELLS)
        return list_values(cells, array, error);
    bool by_pattern =
        slab_type(array) == dtype && dtype->block_elements == 1 && dtype->block_bytes <= 2;
    Counting counting = {
        .array = array, .stats = stats, .count_tile = by_pattern ? count_patterns : count_values};
    lay_grid(&counting);
    Counts *counts = count_all(&counting, progress, error);
    if (!counts)
        return false;
    if (by_pattern)
        list_patterns(cells, dtype, counts);
    else
        list_ranges(cells, &counting, counts);
    free(counts);
    return true;
}

void cells_free(Cells *cells) {
    vec_free(&cells->even);
    vec_free(&cells->relative);
    vec_free(&cells->magnitudes);
}

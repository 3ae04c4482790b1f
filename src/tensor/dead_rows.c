#include "tensor/dead_rows.h"

enum { PROBE_VALUES = 64 };

/* Nearly every row shows a value at once, so this starts with one block and reads on from there. */
static bool is_zero(const Slab *slab, int64_t start, int64_t end) {
    double values[TILE];
    int block = slab->dtype->block_elements;
    int count = block;
    for (int64_t at = start - start % block; at < end; at += count, count = MIN(4 * count, TILE)) {
        int taken = (int)MIN(count, end - at);
        slab_reals(slab, at, taken, values);
        for (int i = (int)MAX(start - at, 0); i < taken; i++)
            if (values[i] != 0)
                return false;
    }
    return true;
}

static void add_dead(DeadRows *rows, int64_t first, int64_t count) {
    if (!rows->count)
        rows->first = first;
    rows->count += count;
}

void dead_rows_add_slab(DeadRows *rows, const Slab *slab, int64_t length) {
    DeadRows more = {.start = slab->first, .end = slab->first + slab->count};
    for (int64_t row = more.start / length; row * length < more.end; row++) {
        int64_t start = MAX(row * length, more.start);
        int64_t end = MIN((row + 1) * length, more.end);
        more.tail_zero = is_zero(slab, start - slab->first, end - slab->first);
        if (start == more.start)
            more.head_zero = more.tail_zero;
        if (more.tail_zero && end - start == length)
            add_dead(&more, row, 1);
    }
    dead_rows_merge(rows, &more, length);
}

/* Sets `*alive` if each of `rows` shows a value among its first few. */
static bool probe(const Array *array, Range rows, bool *alive, Error *error) {
    int last = array->rank - 1;
    int64_t width = MIN(array->shape[last], PROBE_VALUES);
    Window window = {{rows}};
    for (int axis = 1; axis <= last; axis++)
        window.axes[axis] = (Range){0, axis == last ? width : 1, 1};
    Repr repr = array->dtype->repr;
    void *values = mem_resize(NULL, rows.count * width, repr_size(repr));
    bool ok = array_fetch_window(array, &window, values, error);
    *alive = ok;
    for (int64_t row = 0; *alive && row < rows.count; row++) {
        *alive = false;
        for (int64_t i = 0; !*alive && i < width; i++)
            *alive = repr_real(repr, values, row * width + i) != 0;
    }
    free(values);
    return ok;
}

bool dead_rows_add_run(DeadRows *rows, Slab *slab, const Array *array, int64_t first, int64_t count,
                       Error *error) {
    int64_t length = array->count / array->shape[0];
    int64_t row = first / length;
    bool alive;
    if (!probe(array, (Range){row, ceil_div(first + count, length) - row, 1}, &alive, error) ||
        (!alive && !slab_read(slab, array, first, count, error)))
        return false;
    if (alive)
        dead_rows_merge(rows, &(DeadRows){.start = first, .end = first + count}, length);
    else
        dead_rows_add_slab(rows, slab, length);
    return true;
}

void dead_rows_merge(DeadRows *into, const DeadRows *more, int64_t length) {
    if (into->start == into->end) {
        *into = *more;
        return;
    }
    int64_t row = into->end / length;
    bool split = into->end % length;
    bool zero = into->tail_zero && more->head_zero;
    bool starts_inside = row * length >= into->start;
    bool ends_inside = (row + 1) * length <= more->end;
    if (split && zero && starts_inside && ends_inside)
        add_dead(into, row, 1);
    if (split && !starts_inside)
        into->head_zero = zero;
    into->tail_zero = split && !ends_inside ? zero : more->tail_zero;
    add_dead(into, more->first, more->count);
    into->end = more->end;
}

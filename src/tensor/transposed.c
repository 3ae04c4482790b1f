#include "tensor/transposed.h"

#include "tensor/permuted.h"

/* A run of the view takes a piece of every row of the base, and those should not be tiny. */
enum { WANTED_PIECE = 1024, LONGEST_WANTED_RUN = 2 << 20 };

/* Squares of this side stay in the cache while they are turned. */
enum { SIDE = 32 };

typedef struct {
    Reader reader;
    const Array *base;
    Permutation permutation;
    int64_t steps[2];
} Transposed;

static inline void turn(const char *in, int64_t rows, int64_t columns, size_t size, char *out) {
    for (int64_t top = 0; top < rows; top += SIDE)
        for (int64_t left = 0; left < columns; left += SIDE)
            for (int64_t row = top; row < MIN(top + SIDE, rows); row++)
                for (int64_t column = left; column < MIN(left + SIDE, columns); column++)
                    memcpy(out + (row * columns + column) * size, in + (column * rows + row) * size,
                           size);
}

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    const Transposed *view = (const Transposed *)array->reader;
    Window swapped = {{window->axes[1], window->axes[0]}};
    int64_t rows = window->axes[0].count;
    int64_t columns = window->axes[1].count;
    size_t size = repr_size(array->dtype->repr);
    char *values = mem_resize(NULL, rows * columns, size);
    bool ok = array_read_window(view->base, &swapped, values, error);
    if (ok && size == sizeof(float)) /* a size that the compiler knows makes the copy one move */
        turn(values, rows, columns, sizeof(float), out);
    else if (ok)
        turn(values, rows, columns, size, out);
    free(values);
    return ok;
}

static void add_needs(const Array *array, const Window *window, Needs *needs) {
    Window swapped = {{window->axes[1], window->axes[0]}};
    array_add_needs(((const Transposed *)array->reader)->base, &swapped, needs);
}

static const Permutation *find_permutation(const Array *array) {
    const Transposed *view = (const Transposed *)array->reader;
    return permuted_find(view->base) ? NULL : &view->permutation;
}

const Array *transposed_view(Arena *arena, const Array *base) {
    static const ReaderOps ops = {
        .window = read_window, .permutation = find_permutation, .needs = add_needs};
    Array *array = arena_copy(arena, base, 1, sizeof *base);
    int64_t shape[] = {base->shape[1], base->shape[0]};
    array->shape = arena_copy(arena, shape, COUNT_OF(shape), sizeof *shape);
    if (!base->reader)
        return array;
    Transposed *view = arena_new(arena, Transposed);
    *view = (Transposed){{&ops}, base, {*base, view->steps}, {1, shape[1]}};
    array->reader = &view->reader;
    array->long_run = (int)MIN(MIN(shape[0], WANTED_PIECE) * shape[1], LONGEST_WANTED_RUN);
    return array;
}

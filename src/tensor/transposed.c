#include "tensor/transposed.h"

#include "tensor/gather.h"
#include "tensor/permuted.h"
#include "tensor/stored.h"

/* A run of the view takes a piece of every row of the base, and those should not be tiny. */
enum { WANTED_PIECE = 1024, LONGEST_WANTED_RUN = 2 << 20 };

enum { TURNED_VALUES = 1 << 18 }; /* at a time, so that they stay in the cache */

typedef struct {
    Reader reader;
    const Array *base;
    Permutation permutation;
    int64_t steps[2];
} Transposed;

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    const Transposed *view = (const Transposed *)array->reader;
    Range across = window->axes[1];
    int64_t rows = window->axes[0].count;
    int64_t most = CLAMP(TURNED_VALUES / rows, 1, across.count);
    size_t size = repr_size(array->dtype->repr);
    char *values = mem_resize(NULL, rows * most, size);
    bool ok = true;
    for (int64_t done = 0; ok && done < across.count; done += most) {
        Range part = {across.start + done * across.step, MIN(most, across.count - done),
                      across.step};
        ok = array_read_window(view->base, &(Window){{part, window->axes[0]}}, values, error);
        if (ok)
            gather_values((Stride[]){{rows, 1, across.count}, {part.count, rows, 1}}, 2, size,
                          values, (char *)out + done * size);
    }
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

/* Values that lie in a storage only need their strides swapped. */
static bool attach_in_place(Array *array, Arena *arena, const Array *base) {
    if (!stored_find(base))
        return false;
    Storage storage = *stored_find(base);
    int64_t strides[] = {1, base->shape[1]};
    if (storage.strides) {
        strides[0] = storage.strides[1];
        strides[1] = storage.strides[0];
    }
    storage.strides = strides;
    array->long_run = 0;
    return stored_attach(array, arena, storage, NULL);
}

const Array *transposed_view(Arena *arena, const Array *base) {
    static const ReaderOps ops = {
        .window = read_window, .permutation = find_permutation, .needs = add_needs};
    Array *array = arena_copy(arena, base, 1, sizeof *base);
    int64_t shape[] = {base->shape[1], base->shape[0]};
    array->shape = arena_copy(arena, shape, COUNT_OF(shape), sizeof *shape);
    if (!base->reader || attach_in_place(array, arena, base))
        return array;
    Transposed *view = arena_new(arena, Transposed);
    *view = (Transposed){{&ops}, base, {*base, view->steps}, {1, shape[1]}};
    array->reader = &view->reader;
    array->long_run = (int)MIN(MIN(shape[0], WANTED_PIECE) * shape[1], LONGEST_WANTED_RUN);
    return array;
}

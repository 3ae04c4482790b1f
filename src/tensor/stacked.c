#include "tensor/stacked.h"

typedef struct {
    Reader reader;
    Array array;
    const Array *const *arrays;
} Stacked;

static Window inner_window(const Array *array, const Window *window) {
    Window inner = {0};
    memcpy(inner.axes, window->axes + 1, (array->rank - 1) * sizeof(Range));
    return inner;
}

static const Array *member(const Array *array, const Window *window, int64_t at) {
    Range range = window->axes[0];
    return ((const Stacked *)array->reader)->arrays[range.start + at * range.step];
}

static bool read_stacked(const Array *array, const Window *window, void *out, Error *error) {
    Window inner = inner_window(array, window);
    size_t bytes = window_count(&inner, array->rank - 1) * repr_size(array->dtype->repr);
    for (int64_t i = 0; i < window->axes[0].count; i++)
        if (!array_read_window(member(array, window, i), &inner, (char *)out + i * bytes, error))
            return false;
    return true;
}

static void add_stacked_needs(const Array *array, const Window *window, Needs *needs) {
    Window inner = inner_window(array, window);
    for (int64_t i = 0; i < window->axes[0].count; i++)
        array_add_needs(member(array, window, i), &inner, needs);
}

const Array *stacked_new(Arena *arena, const Array *const *arrays, int count, Error *error) {
    static const ReaderOps ops = {.window = read_stacked, .needs = add_stacked_needs};
    static const DTypeId plain[] = {
        [REPR_F32] = DTYPE_F32,    [REPR_F64] = DTYPE_F64,   [REPR_I64] = DTYPE_I64,
        [REPR_U64] = DTYPE_U64,    [REPR_BOOL] = DTYPE_BOOL, [REPR_C128] = DTYPE_C128,
        [REPR_TEXT] = DTYPE_STRING};
    Stacked *stacked = arena_new(arena, Stacked);
    *stacked = (Stacked){{&ops}, *arrays[0], arrays};
    Array *array = &stacked->array;
    array->reader = &stacked->reader;
    for (int i = 1; i < count; i++) {
        if (arrays[i]->dtype != arrays[0]->dtype)
            array->dtype = &plain_dtypes[plain[arrays[0]->dtype->repr]];
        array->long_run = MAX(array->long_run, arrays[i]->long_run);
    }
    int64_t shape[LIMIT_RANK + 1] = {count};
    for (int axis = 0; axis < array->rank; axis++)
        shape[axis + 1] = array->shape[axis];
    return array_set_shape(array, arena, shape, array->rank + 1, error) ? array : NULL;
}

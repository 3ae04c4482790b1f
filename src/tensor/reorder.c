#include "tensor/reorder.h"

typedef struct {
    Reader reader;
    const Array *base;
    int64_t down, across;
} Reordered;

static int64_t base_row(const Reordered *view, int64_t row) {
    int64_t inside = row % (view->down * view->across);
    return row - inside + inside % view->down * view->across + inside / view->down;
}

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    const Reordered *view = (const Reordered *)array->reader;
    Range rows = window->axes[0];
    Window one = *window;
    size_t size = window_count(window, array->rank) / rows.count * repr_size(array->dtype->repr);
    for (int64_t i = 0; i < rows.count; i++) {
        one.axes[0] = (Range){base_row(view, rows.start + i * rows.step), 1, 1};
        if (!array_read_window(view->base, &one, (char *)out + i * size, error))
            return false;
    }
    return true;
}

static bool read_stored(const Array *array, int64_t first, int64_t count, void *out, Error *error) {
    const Reordered *view = (const Reordered *)array->reader;
    int64_t length = array->count / array->shape[0];
    for (int64_t at = first, taken; at < first + count; at += taken) {
        taken = MIN(length - at % length, first + count - at);
        if (!view->base->reader->ops->stored(
                view->base, base_row(view, at / length) * length + at % length, taken,
                (char *)out + dtype_bytes(array->dtype, at - first), error))
            return false;
    }
    return true;
}

const Array *reorder_rows(Arena *arena, const Array *base, int64_t down, int64_t across) {
    static const ReaderOps decoded = {.window = read_window};
    static const ReaderOps in_blocks = {.window = read_window, .stored = read_stored};
    if (!base->reader || !base->count)
        return base;
    bool whole_blocks = base->reader->ops->stored &&
                        base->count / base->shape[0] % base->dtype->block_elements == 0;
    Reordered *view = arena_new(arena, Reordered);
    *view = (Reordered){{whole_blocks ? &in_blocks : &decoded}, base, down, across};
    Array *array = arena_copy(arena, base, 1, sizeof *base);
    array->reader = &view->reader;
    return array;
}

#include "tensor/strided.h"

#include "tensor/slab.h"
#include "tensor/stored.h"

/* Rows of fewer elements are better read many at a time, and then picked. */
enum { LONG_ROW = 256 };

static int64_t strides_count(const Strides *strides) {
    int64_t count = 1;
    for (int axis = 0; axis < strides->rank; axis++)
        count *= strides->shape[axis];
    return count;
}

int64_t strides_position(const Strides *strides, int64_t position) {
    int64_t found = strides->first;
    for (int axis = strides->rank - 1; axis >= 0; axis--) {
        int64_t size = MAX(strides->shape[axis], 1);
        found += position % size * strides->strides[axis];
        position /= size;
    }
    return found;
}

bool strides_take_all(const Strides *strides, int64_t count) {
    int64_t step = 1;
    for (int axis = strides->rank - 1; axis >= 0; axis--) {
        if (strides->shape[axis] > 1 && strides->strides[axis] != step)
            return false;
        step *= strides->shape[axis];
    }
    return !strides->first && step == count;
}

static void swap_with_next(Strides *strides, int axis) {
    Strides before = *strides;
    for (int i = 0; i < 2; i++) {
        strides->shape[axis + i] = before.shape[axis + 1 - i];
        strides->strides[axis + i] = before.strides[axis + 1 - i];
    }
}

void strides_sort(Strides *leader, Strides *follower) {
    for (int end = leader->rank - 1; end > 0; end--)
        for (int axis = 0; axis < end; axis++)
            if (leader->strides[axis] < leader->strides[axis + 1]) {
                swap_with_next(leader, axis);
                swap_with_next(follower, axis);
            }
}

/* An array as the bytes that its slabs would have. */
typedef struct {
    Bytes bytes;
    const Array *base;
    const DType *dtype;
} Flat;

/* The run of the base that a range of whole blocks holds. */
static Range find_run(const Flat *flat, int64_t offset, int64_t size) {
    int64_t first = offset / flat->dtype->block_bytes * flat->dtype->block_elements;
    int64_t count = size / flat->dtype->block_bytes * flat->dtype->block_elements;
    return (Range){first, MIN(count, flat->base->count - first), 1};
}

static bool read_flat(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    const Flat *flat = (const Flat *)bytes;
    Range run = find_run(flat, offset, (int64_t)size);
    return slab_read_into(flat->base, run.start, run.count, out, error);
}

static void add_flat_needs(Needs *needs, Bytes *bytes, int64_t offset, int64_t size) {
    const Flat *flat = (const Flat *)bytes;
    Range run = find_run(flat, offset, size);
    array_add_run_needs(flat->base, run.start, run.count, needs);
}

/* `view` has its shape. */
static void attach(Array *view, Arena *arena, const Array *base, Storage storage) {
    Error why;
    view->dtype = base->dtype;
    if (!array_check_readable(base, &why) || base->dtype->repr == REPR_TEXT) {
        view->absence = base->absence;
        return;
    }
    Flat *flat = arena_new(arena, Flat);
    view->dtype = slab_type(base);
    *flat = (Flat){.base = base, .dtype = view->dtype};
    flat->bytes = (Bytes){
        .name = "a tensor", .size = dtype_bytes(view->dtype, base->count), .read = read_flat};
    storage.bytes = &flat->bytes;
    storage.add_needs = add_flat_needs;
    stored_attach(view, arena, storage, "its part lies outside the tensor");
    view->long_run = MAX(view->long_run, base->long_run);
}

/* A view of whole rows, which can hand out their stored blocks. */
typedef struct {
    Reader reader;
    Array plain;
    const Array *base;
    Strides strides;
} Rows;

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    return array_read_window(&((const Rows *)array->reader)->plain, window, out, error);
}

static void add_needs(const Array *array, const Window *window, Needs *needs) {
    array_add_needs(&((const Rows *)array->reader)->plain, window, needs);
}

static bool read_rows(const Array *array, int64_t first, int64_t count, void *out, Error *error) {
    const Rows *rows = (const Rows *)array->reader;
    int64_t length = array->shape[array->rank - 1];
    for (int64_t at = first, taken; at < first + count; at += taken) {
        taken = MIN(length - at % length, first + count - at);
        if (!slab_read_into(rows->base, strides_position(&rows->strides, at), taken,
                            (char *)out + dtype_bytes(array->dtype, at - first), error))
            return false;
    }
    return true;
}

static bool takes_whole_rows(const Strides *strides, int block) {
    int last = strides->rank - 1;
    if (last < 0 || strides->strides[last] != 1 || strides->shape[last] < LONG_ROW)
        return false;
    bool aligned = strides->first % block == 0 && strides->shape[last] % block == 0;
    for (int axis = 0; axis < last; axis++)
        aligned &= strides->strides[axis] % block == 0;
    return aligned;
}

const Array *strided_view(Arena *arena, const Array *base, const Strides *strides) {
    static const ReaderOps by_rows = {
        .window = read_window, .needs = add_needs, .stored = read_rows};
    Array *view = arena_new(arena, Array);
    *view = (Array){.shape = arena_copy(arena, strides->shape, strides->rank, sizeof(int64_t)),
                    .rank = strides->rank,
                    .count = strides_count(strides)};
    attach(view, arena, base, (Storage){.first = strides->first, .strides = strides->strides});
    if (view->reader && !view->reader->ops->stored &&
        takes_whole_rows(strides, view->dtype->block_elements)) {
        Rows *rows = arena_new(arena, Rows);
        *rows = (Rows){{&by_rows}, *view, base, *strides};
        view->reader = &rows->reader;
        view->long_run = base->long_run;
    }
    return view;
}

const Array *strided_reshape(Arena *arena, const Array *base, const Array *like) {
    if (array_same_shape(base, like))
        return base;
    Array *view = arena_new(arena, Array);
    *view = (Array){.shape = like->shape, .rank = like->rank, .count = like->count};
    attach(view, arena, base, (Storage){0});
    return view;
}

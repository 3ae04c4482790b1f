#include "tensor/stored.h"

enum {
    SPAN_ELEMENTS = 1 << 16, /* the most that one read decodes */
    CHEAP_GAP = 1024,        /* reading over this many elements costs less than another call */
};

typedef struct {
    Reader reader;
    Storage storage;
} Stored;

typedef struct {
    int64_t count, in_step, out_step; /* steps in elements; `in_step` is not negative */
} Stride;

/* A window as a walk through storage, with the axis of the longest steps first. */
typedef struct {
    const Array *array;
    const Storage *storage;
    Stride axes[LIMIT_RANK];
    int rank;
    size_t value_size;
    char *out, *scratch;
    size_t scratch_size;
} Walk;

static int by_longest_step(const void *a, const void *b) {
    return COMPARE(((const Stride *)b)->in_step, ((const Stride *)a)->in_step);
}

/* Fills in the walk's axes, and moves `in` and `out` to where it starts. */
static void plan_walk(Walk *walk, const Window *window, int64_t *in, int64_t *out) {
    const int64_t *strides = walk->storage ? walk->storage->strides : NULL;
    int64_t row_major = 1, out_step = 1;
    for (int axis = walk->array->rank - 1; axis >= 0; axis--) {
        Range range = window->axes[axis];
        int64_t stride = strides ? strides[axis] : row_major;
        *in += range.start * stride;
        if (range.count > 1) {
            Stride step = {range.count, range.step * stride, out_step};
            if (step.in_step < 0) {
                *in += (range.count - 1) * step.in_step;
                *out += (range.count - 1) * step.out_step;
                step = (Stride){range.count, -step.in_step, -step.out_step};
            }
            walk->axes[walk->rank++] = step;
        }
        row_major *= walk->array->shape[axis];
        out_step *= range.count;
    }
    qsort(walk->axes, walk->rank, sizeof *walk->axes, by_longest_step);
}

static void gather(const Walk *walk, int axis, const char *in, char *out) {
    int64_t size = (int64_t)walk->value_size;
    if (axis == walk->rank) {
        memcpy(out, in, size);
        return;
    }
    Stride step = walk->axes[axis];
    if (axis == walk->rank - 1 && size == sizeof(float))
        for (int64_t i = 0; i < step.count; i++)
            memcpy(out + i * step.out_step * size, in + i * step.in_step * size, sizeof(float));
    else
        for (int64_t i = 0; i < step.count; i++)
            gather(walk, axis + 1, in + i * step.in_step * size, out + i * step.out_step * size);
}

static bool read_blocks(const Storage *storage, const DType *dtype, int64_t first, int64_t blocks,
                        void *out, Error *error) {
    if (!bytes_read(storage->bytes, storage->offset + first * dtype->block_bytes, out,
                    blocks * dtype->block_bytes, error))
        return false;
    if (storage->big_endian)
        dtype_swap(dtype, out, blocks);
    return true;
}

/* Reads `span` elements from `in` with one call, and picks the walk's out of them. */
static bool read_span(Walk *walk, int64_t in, int64_t span, bool in_order, char *out,
                      Error *error) {
    const DType *dtype = walk->array->dtype;
    int64_t skipped = in % dtype->block_elements;
    int64_t blocks = ceil_div(skipped + span, dtype->block_elements);
    bool direct = in_order && blocks * dtype->block_elements == span;
    size_t decoded_size = direct ? 0 : blocks * dtype->block_elements * walk->value_size;
    size_t needed = decoded_size + blocks * dtype->block_bytes;
    if (!walk->scratch || needed > walk->scratch_size)
        walk->scratch = mem_resize(walk->scratch, walk->scratch_size = needed, 1);
    uint8_t *raw = (uint8_t *)walk->scratch + decoded_size;
    if (!read_blocks(walk->storage, dtype, in / dtype->block_elements, blocks, raw, error))
        return false;
    dtype->decode(raw, blocks, direct ? out : walk->scratch);
    if (!direct)
        gather(walk, 0, walk->scratch + skipped * walk->value_size, out);
    return true;
}

/* Halves the walk until each part is small and dense enough to be read in one piece. */
static bool read_walk(Walk *walk, int64_t in, int64_t out, Error *error) {
    int64_t span = 1, count = 1;
    bool in_order = true;
    Stride *widest = NULL;
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        Stride *step = &walk->axes[axis];
        if (step->count == 1)
            continue;
        in_order &= step->in_step == count && step->out_step == count;
        span += (step->count - 1) * step->in_step;
        count *= step->count;
        widest = step;
    }
    bool dense = !widest || span - count <= CHEAP_GAP * (widest->count - 1);
    if (!widest || (span <= SPAN_ELEMENTS && dense))
        return read_span(walk, in, span, in_order, walk->out + out * walk->value_size, error);
    int64_t whole = widest->count, half = whole / 2;
    widest->count = half;
    bool ok = read_walk(walk, in, out, error);
    widest->count = whole - half;
    ok = ok && read_walk(walk, in + half * widest->in_step, out + half * widest->out_step, error);
    widest->count = whole;
    return ok;
}

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    const Storage *storage = &((const Stored *)array->reader)->storage;
    Walk walk = {.array = array,
                 .storage = storage,
                 .value_size = repr_size(array->dtype->repr),
                 .out = out};
    int64_t in = storage->first, start = 0;
    plan_walk(&walk, window, &in, &start);
    bool ok = read_walk(&walk, in, start, error);
    free(walk.scratch);
    return ok;
}

static bool read_stored(const Array *array, int64_t first, int64_t count, void *out, Error *error) {
    const Storage *storage = &((const Stored *)array->reader)->storage;
    int elements = array->dtype->block_elements;
    return read_blocks(storage, array->dtype, (storage->first + first) / elements,
                       ceil_div(count, elements), out, error);
}

static bool is_row_major(const Array *array, const int64_t *strides) {
    int64_t expected = 1;
    for (int axis = array->rank - 1; strides && axis >= 0; axis--) {
        if (array->shape[axis] > 1 && strides[axis] != expected)
            return false;
        expected *= array->shape[axis];
    }
    return true;
}

static bool lies_inside(const Array *array, const Storage *storage) {
    int64_t span = storage->strides ? 1 : array->count;
    for (int axis = 0; storage->strides && axis < array->rank; axis++) {
        if (storage->strides[axis] < 0)
            return false;
        span = capped_add(span, capped_mul(array->shape[axis] - 1, storage->strides[axis]));
    }
    int64_t end = capped_add(storage->first, span);
    return storage->first >= 0 && end < INT64_MAX &&
           bytes_holds(storage->bytes, storage->offset, dtype_bytes(array->dtype, end));
}

bool stored_attach(Array *array, Arena *arena, Storage storage, const char *absence) {
    static const ReaderOps strided = {.window = read_window};
    static const ReaderOps contiguous = {.window = read_window, .stored = read_stored};
    if (is_row_major(array, storage.strides))
        storage.strides = NULL;
    if (array->count && !lies_inside(array, &storage)) {
        array->absence = absence;
        return false;
    }
    if (!array->dtype->decode)
        return true;
    if (storage.strides)
        storage.strides = arena_copy(arena, storage.strides, array->rank, sizeof(int64_t));
    bool in_blocks = !storage.strides && storage.first % array->dtype->block_elements == 0;
    Stored *stored = arena_new(arena, Stored);
    *stored = (Stored){{in_blocks ? &contiguous : &strided}, storage};
    array->reader = &stored->reader;
    return true;
}

typedef struct {
    Reader reader;
    const char *values;
} Decoded;

static bool read_decoded(const Array *array, const Window *window, void *out, Error *error) {
    (void)error;
    Walk walk = {.array = array, .value_size = repr_size(array->dtype->repr)};
    int64_t in = 0, start = 0;
    plan_walk(&walk, window, &in, &start);
    gather(&walk, 0, ((const Decoded *)array->reader)->values + in * walk.value_size,
           (char *)out + start * walk.value_size);
    return true;
}

void stored_attach_decoded(Array *array, Arena *arena, const void *values) {
    static const ReaderOps ops = {.window = read_decoded};
    Decoded *decoded = arena_new(arena, Decoded);
    *decoded = (Decoded){{&ops}, values};
    array->reader = &decoded->reader;
}

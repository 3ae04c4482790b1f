#include "tensor/stored.h"

#include "tensor/gather.h"

enum {
    SPAN_ELEMENTS = 1 << 16,   /* the most that one read decodes */
    TURNED_BYTES = 512 << 10,  /* the most that is turned round at once; it stays in the cache */
    ROUND_COUNT = 16,          /* multiples of it are turned fastest */
    CHEAP_GAP = 1024,          /* reading over this many elements costs less than another call */
    MOST_PIECES = 1 << 18,     /* that the needs of one window name */
    LONG_READ = 4096,          /* elements; the cost of a call is small beside that of so many */
    LONG_RUN_BYTES = 32 << 20, /* the most that we ask a reader to hold to make its reads long */
};

typedef struct {
    Reader reader;
    Storage storage;
} Stored;

typedef struct {
    Stored stored;
    Permutation permutation;
} Permuted;

/* A window as a walk through storage, with the axis of the longest steps first. */
typedef struct {
    const Array *array;
    const Storage *storage;
    Stride axes[LIMIT_RANK];
    int rank;
    bool is_raw; /* the values are not decoded: each is a block of its own */
    size_t value_size;
    char *out, *scratch;
    size_t scratch_size;
    char *block; /* TURNED_BYTES, on their way from the storage's order to the window's */
} Walk;

static int by_longest_in_step(const void *a, const void *b) {
    const Stride *first = a, *second = b;
    return first->in_step != second->in_step ? COMPARE(second->in_step, first->in_step)
                                             : stride_by_longest_out_step(a, b);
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
    qsort(walk->axes, walk->rank, sizeof *walk->axes, by_longest_in_step);
}

/* The caller confirms what it has read. */
static bool read_blocks(const Storage *storage, const DType *dtype, int64_t first, int64_t blocks,
                        void *out, Error *error) {
    if (!bytes_read_unconfirmed(storage->bytes, storage->offset + first * dtype->block_bytes, out,
                                blocks * dtype->block_bytes, error))
        return false;
    if (storage->big_endian)
        dtype_swap(dtype, out, blocks);
    return true;
}

static void reserve_scratch(Walk *walk, size_t size) {
    if (!walk->scratch || size > walk->scratch_size)
        walk->scratch = mem_resize(walk->scratch, walk->scratch_size = size, 1);
}

static bool read_raw_span(Walk *walk, int64_t in, int64_t span, bool in_order, char *out,
                          Error *error) {
    if (in_order)
        return read_blocks(walk->storage, walk->array->dtype, in, span, out, error);
    reserve_scratch(walk, span * walk->value_size);
    if (!read_blocks(walk->storage, walk->array->dtype, in, span, walk->scratch, error))
        return false;
    gather_values(walk->axes, walk->rank, walk->value_size, walk->scratch, out);
    return true;
}

/* Reads `span` elements from `in` with one call, and picks the walk's out of them. */
static bool read_span(Walk *walk, int64_t in, int64_t span, bool in_order, char *out,
                      Error *error) {
    if (walk->is_raw)
        return read_raw_span(walk, in, span, in_order, out, error);
    const DType *dtype = walk->array->dtype;
    int64_t skipped = in % dtype->block_elements;
    int64_t blocks = ceil_div(skipped + span, dtype->block_elements);
    bool direct = in_order && blocks * dtype->block_elements == span;
    size_t decoded_size = direct ? 0 : blocks * dtype->block_elements * walk->value_size;
    reserve_scratch(walk, decoded_size + blocks * dtype->block_bytes);
    uint8_t *raw = (uint8_t *)walk->scratch + decoded_size;
    if (!read_blocks(walk->storage, dtype, in / dtype->block_elements, blocks, raw, error))
        return false;
    dtype->decode(raw, blocks, direct ? out : walk->scratch);
    if (!direct)
        gather_values(walk->axes, walk->rank, walk->value_size,
                      walk->scratch + skipped * walk->value_size, out);
    return true;
}

static bool read_walk(Walk *walk, int64_t in, int64_t out, Error *error);

/* Collects the walk's reads end to end, and then turns them round together. Placed one by one,
 * each value would miss the cache. */
static bool read_through_block(Walk *walk, int64_t in, char *out, Error *error) {
    if (!walk->block)
        walk->block = mem_resize(NULL, TURNED_BYTES, 1);
    Walk inner = *walk;
    Stride turn[LIMIT_RANK];
    inner.out = walk->block;
    for (int64_t axis = walk->rank - 1, step = 1; axis >= 0; step *= walk->axes[axis--].count) {
        turn[axis] = (Stride){walk->axes[axis].count, step, walk->axes[axis].out_step};
        inner.axes[axis].out_step = step;
    }
    bool ok = read_walk(&inner, in, 0, error);
    walk->scratch = inner.scratch;
    walk->scratch_size = inner.scratch_size;
    if (ok)
        gather_values(turn, walk->rank, walk->value_size, walk->block, out);
    return ok;
}

/* Halves the walk until each part is small and dense enough to be read in one piece. */
static bool read_walk(Walk *walk, int64_t in, int64_t out, Error *error) {
    int64_t span = 1, count = 1;
    bool in_order = true, dense = true;
    Stride *widest = NULL, *narrowest = NULL;
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        Stride *step = &walk->axes[axis];
        if (step->count == 1)
            continue;
        in_order &= step->in_step == count && step->out_step == count;
        dense &= step->in_step - span <= CHEAP_GAP;
        span += (step->count - 1) * step->in_step;
        count *= step->count;
        widest = step;
        narrowest = narrowest ? narrowest : step;
    }
    if (!widest || (span <= SPAN_ELEMENTS && dense))
        return read_span(walk, in, span, in_order, walk->out + out * walk->value_size, error);
    bool is_turned = llabs(narrowest->out_step) > llabs(widest->out_step);
    if (is_turned && count <= TURNED_BYTES / (int64_t)walk->value_size)
        return read_through_block(walk, in, walk->out + out * walk->value_size, error);
    int64_t whole = widest->count, half = whole / 2;
    if (half > ROUND_COUNT)
        half -= half % ROUND_COUNT;
    widest->count = half;
    bool ok = read_walk(walk, in, out, error);
    widest->count = whole - half;
    ok = ok && read_walk(walk, in + half * widest->in_step, out + half * widest->out_step, error);
    widest->count = whole;
    return ok;
}

static const Storage *storage_of(const Array *array) {
    return &((const Stored *)array->reader)->storage;
}

bool stored_read_window(const Array *form, const Storage *storage, const Window *window,
                        bool is_raw, void *out, Error *error) {
    const DType *dtype = form->dtype;
    Walk walk = {.array = form,
                 .storage = storage,
                 .is_raw = is_raw,
                 .value_size = is_raw ? (size_t)dtype->block_bytes : repr_size(dtype->repr),
                 .out = out};
    int64_t in = walk.storage->first, start = 0;
    plan_walk(&walk, window, &in, &start);
    bool ok = read_walk(&walk, in, start, error) && bytes_confirm(walk.storage->bytes, error);
    free(walk.scratch);
    free(walk.block);
    return ok;
}

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    return stored_read_window(array, storage_of(array), window, false, out, error);
}

/* How many of the walk's axes, from the first, part it into pieces that are read separately. Gives
 * the elements that a piece spans. Too many pieces are taken together, with what lies between. */
static int find_pieces(const Walk *walk, int64_t *span) {
    int64_t pieces = 1;
    for (int axis = 0; axis < walk->rank; axis++)
        pieces *= walk->axes[axis].count;
    int outer = walk->rank;
    for (*span = 1; outer; outer--) {
        const Stride *step = &walk->axes[outer - 1];
        if (step->in_step - *span > CHEAP_GAP && pieces <= MOST_PIECES)
            break;
        *span += (step->count - 1) * step->in_step;
        pieces /= step->count;
    }
    return outer;
}

void stored_add_needs(const Array *form, const Storage *storage, const Window *window,
                      Needs *needs) {
    const DType *dtype = form->dtype;
    Walk walk = {.array = form, .storage = storage};
    int64_t start = storage->first, span;
    plan_walk(&walk, window, &start, &(int64_t){0});
    int outer = find_pieces(&walk, &span);
    Window pieces;
    int64_t index[LIMIT_RANK] = {0};
    for (int axis = 0; axis < outer; axis++)
        pieces.axes[axis].count = walk.axes[axis].count;
    do {
        int64_t first = start;
        for (int axis = 0; axis < outer; axis++)
            first += index[axis] * walk.axes[axis].in_step;
        int64_t offset = first / dtype->block_elements * dtype->block_bytes;
        int64_t size = dtype_bytes(dtype, first + span) - offset;
        if (storage->add_needs)
            storage->add_needs(needs, storage->bytes, storage->offset + offset, size);
        else
            needs_add(needs, storage->bytes, storage->offset + offset, size);
    } while (window_advance(&pieces, outer, index));
}

static void add_needs(const Array *array, const Window *window, Needs *needs) {
    stored_add_needs(array, storage_of(array), window, needs);
}

static bool read_stored(const Array *array, int64_t first, int64_t count, void *out, Error *error) {
    const Storage *storage = storage_of(array);
    int elements = array->dtype->block_elements;
    return read_blocks(storage, array->dtype, (storage->first + first) / elements,
                       ceil_div(count, elements), out, error) &&
           bytes_confirm(storage->bytes, error);
}

/* The same for elements that are a block each, wherever they lie. */
static bool pick_stored(const Array *array, int64_t first, int64_t count, void *out, Error *error) {
    for (int64_t done = 0; done < count;) {
        Window window;
        int64_t size = array_leading_window(array, first + done, count - done, &window);
        if (!stored_read_window(array, storage_of(array), &window, true,
                                (char *)out + done * array->dtype->block_bytes, error))
            return false;
        done += size;
    }
    return true;
}

const Storage *stored_find(const Array *array) {
    return array->reader && array->reader->ops->window == read_window ? storage_of(array) : NULL;
}

bool stored_is_row_major(const Array *array) {
    return array->reader && array->reader->ops->stored == read_stored;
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

static const Permutation *find_permutation(const Array *array) {
    return &((const Permuted *)array->reader)->permutation;
}

/* The axes that have more than one index, as the storage orders them. Returns their number, or 0
 * if that is the array's own order, or one of them only repeats its values. */
static int permute_axes(const Array *array, const int64_t *strides, Stride *axes) {
    Window whole;
    for (int axis = 0; axis < array->rank; axis++)
        whole.axes[axis] = (Range){0, array->shape[axis], 1};
    Walk walk = {.array = array, .storage = &(Storage){.strides = strides}};
    plan_walk(&walk, &whole, &(int64_t){0}, &(int64_t){0});
    bool turned = false;
    for (int axis = 1; axis < walk.rank; axis++)
        turned |= walk.axes[axis].out_step > walk.axes[axis - 1].out_step;
    memcpy(axes, walk.axes, walk.rank * sizeof *axes);
    return turned && axes[walk.rank - 1].in_step ? walk.rank : 0;
}

static void attach_permuted(Array *array, Arena *arena, Storage storage, const Stride *axes,
                            int rank) {
    static const ReaderOps in_blocks = {
        .window = read_window, .permutation = find_permutation, .needs = add_needs};
    static const ReaderOps picked = {.window = read_window,
                                     .stored = pick_stored,
                                     .permutation = find_permutation,
                                     .needs = add_needs};
    int64_t *shape = arena_array(arena, int64_t, rank), *steps = arena_array(arena, int64_t, rank);
    int64_t *strides = arena_array(arena, int64_t, rank);
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = axes[axis].count;
        strides[axis] = axes[axis].in_step;
        steps[axis] = axes[axis].out_step;
    }
    Permuted *permuted = arena_new(arena, Permuted);
    Array stored = {.dtype = array->dtype, .shape = shape, .rank = rank, .count = array->count};
    permuted->stored =
        (Stored){{array->dtype->block_elements == 1 ? &picked : &in_blocks}, storage};
    storage.strides = strides;
    stored_attach(&stored, arena, storage, NULL);
    permuted->permutation = (Permutation){stored, steps};
    array->reader = &permuted->stored.reader;
    /* Neighbours in the storage lie a whole step of its last axis apart in a run. */
    int64_t wanted = steps[rank - 1] * MIN(shape[rank - 1], LONG_READ);
    array->long_run = (int)MIN(wanted, LONG_RUN_BYTES / (int64_t)repr_size(array->dtype->repr));
}

bool stored_attach(Array *array, Arena *arena, Storage storage, const char *absence) {
    static const ReaderOps strided = {.window = read_window, .needs = add_needs};
    static const ReaderOps contiguous = {
        .window = read_window, .needs = add_needs, .stored = read_stored};
    static const ReaderOps picked = {
        .window = read_window, .stored = pick_stored, .needs = add_needs};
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
    Stride axes[LIMIT_RANK];
    int rank = storage.strides && array->count ? permute_axes(array, storage.strides, axes) : 0;
    if (rank) {
        attach_permuted(array, arena, storage, axes, rank);
        return true;
    }
    bool in_blocks = !storage.strides && storage.first % array->dtype->block_elements == 0;
    Stored *stored = arena_new(arena, Stored);
    *stored = (Stored){{in_blocks ? &contiguous : &strided}, storage};
    if (!in_blocks && array->dtype->block_elements == 1)
        stored->reader.ops = &picked;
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
    gather_values(walk.axes, walk.rank, walk.value_size,
                  ((const Decoded *)array->reader)->values + in * walk.value_size,
                  (char *)out + start * walk.value_size);
    return true;
}

void stored_attach_decoded(Array *array, Arena *arena, const void *values) {
    static const ReaderOps ops = {.window = read_decoded};
    Decoded *decoded = arena_new(arena, Decoded);
    *decoded = (Decoded){{&ops}, values};
    array->reader = &decoded->reader;
}

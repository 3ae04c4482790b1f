#include "formats/packed/reader.h"

enum {
    CHEAP_STEP = 1024,      /* decoding over this many elements costs less than another run */
    LONGEST_SPAN = 1 << 20, /* elements that are wanted in one go */
    MOST_RANGES = 1 << 20,  /* past this many, a window is taken to need all of its weight */
};

/* A window as ranges of row-major positions, in the order of its values. */
typedef struct {
    const Array *array;
    const Window *window;
    int outer;   /* so many axes are stepped through */
    Range inner; /* and the others are this range */
    int64_t counter[LIMIT_RANK];
    int64_t taken; /* of `inner` */
    bool done;
} Walk;

static const PackedOps *ops_of(const Packed *packed) {
    return (const PackedOps *)packed->reader.ops;
}

static int64_t walk_position(const Walk *walk) {
    int64_t index[LIMIT_RANK];
    for (int axis = 0; axis < walk->array->rank; axis++) {
        Range range = walk->window->axes[axis];
        index[axis] = range.start + walk->counter[axis] * range.step;
    }
    return array_ravel(walk->array, index);
}

static Walk walk_window(const Array *array, const Window *window) {
    Walk walk = {array, window, .inner = {0, 1, 1}};
    if (!array->rank)
        return walk;
    /* The last axes are one range for as long as the window has them whole. */
    int outer = array->rank - 1;
    Range inner = window->axes[outer];
    for (int64_t size = array->shape[outer];
         outer && inner.count == size && inner.step == 1 && window->axes[outer - 1].step == 1;
         size *= array->shape[outer])
        inner.count *= window->axes[--outer].count;
    walk.outer = outer;
    walk.inner = (Range){walk_position(&walk), inner.count, inner.count > 1 ? inner.step : 1};
    return walk;
}

/* The next values, which lie within `longest` elements. */
static Range walk_next(Walk *walk, int64_t longest) {
    Range inner = walk->inner;
    int64_t gap = llabs(inner.step);
    int64_t most = gap > CHEAP_STEP ? 1 : (longest - 1) / gap + 1;
    Range range = {inner.start + walk->taken * inner.step, MIN(most, inner.count - walk->taken),
                   inner.step};
    walk->taken += range.count;
    if (walk->taken < inner.count)
        return range;
    walk->taken = 0;
    walk->done = !window_advance(walk->window, walk->outer, walk->counter);
    if (!walk->done)
        walk->inner.start = walk_position(walk);
    return range;
}

static int64_t count_ranges(const Walk *walk) {
    int64_t in_row = llabs(walk->inner.step) > CHEAP_STEP ? walk->inner.count : 1;
    return in_row * window_count(walk->window, walk->outer);
}

static int64_t lowest_of(Range range) {
    return range.step < 0 ? range.start + (range.count - 1) * range.step : range.start;
}

static int64_t span_of(Range range) {
    return (range.count - 1) * llabs(range.step) + 1;
}

/* A span is the end of a row, whole rows, and the start of one. */
static void want_range(const Packed *packed, Range range, Fetch *fetch) {
    int64_t width = packed->width;
    int64_t first = lowest_of(range);
    for (int64_t left = span_of(range); left;) {
        Patch patch = {first / width, 1, first % width, MIN(left, width - first % width)};
        if (patch.columns == width)
            patch.rows = left / width;
        ops_of(packed)->want(packed, patch, fetch);
        first += patch.rows * patch.columns;
        left -= patch.rows * patch.columns;
    }
}

static void decode_range(const Packed *packed, const Fetch *fetch, Range range, float *out) {
    int64_t most = (LONGEST_RUN - 1) / llabs(range.step) + 1;
    float span[LONGEST_RUN];
    for (int64_t done = 0; done < range.count; done += most) {
        Range run = {range.start + done * range.step, MIN(most, range.count - done), range.step};
        int64_t lowest = lowest_of(run);
        ops_of(packed)->decode(packed, fetch, lowest, (int)span_of(run),
                               run.step == 1 ? out + done : span);
        for (int64_t i = 0; run.step != 1 && i < run.count; i++)
            out[done + i] = span[run.start - lowest + i * run.step];
    }
}

/* Walks on twice: to learn what to read, and then to decode it. */
static bool read_batch(const Packed *packed, Walk *walk, Fetch *fetch, float **out, Error *error) {
    Walk ahead = *walk;
    int64_t ranges = 0;
    for (; !ahead.done && !fetch_is_full(fetch); ranges++)
        want_range(packed, walk_next(&ahead, LONGEST_SPAN), fetch);
    if (!fetch_load(fetch, error))
        return false;
    while (ranges--) {
        Range range = walk_next(walk, LONGEST_SPAN);
        decode_range(packed, fetch, range, *out);
        *out += range.count;
    }
    return true;
}

Piece packed_piece(const Packed *packed, int tensor) {
    if (tensor == NONE)
        return (Piece){0};
    const Tensor *own = model_tensor(packed->model, tensor);
    return (Piece){.array = tensor_array(own), .tensor = own};
}

static void turn_to(Fetch *fetch, const Packed *packed) {
    Piece pieces[PIECE_COUNT] = {[PIECE_CODES] = packed_piece(packed, packed->codes)};
    ops_of(packed)->pieces(packed, pieces);
    fetch_turn_to(fetch, packed, pieces);
}

static bool read_walk(Walk *walk, float *out, Error *error) {
    const Packed *packed = (const Packed *)walk->array->reader;
    Fetch *fetch = fetch_pool_take(packed->pool, packed);
    if (fetch->weight != packed)
        turn_to(fetch, packed);
    bool ok = true;
    if (ops_of(packed)->wants_by_groups) {
        fetch_want_all(fetch, PIECE_GROUPS);
        ok = fetch_load(fetch, error);
    }
    while (ok && !walk->done)
        ok = read_batch(packed, walk, fetch, &out, error);
    fetch_pool_give_back(packed->pool, fetch);
    return ok;
}

bool packed_read_window(const Array *array, const Window *window, void *out, Error *error) {
    Walk walk = walk_window(array, window);
    return read_walk(&walk, out, error);
}

bool packed_read_run(const Array *array, int64_t first, int64_t count, void *out, Error *error) {
    return read_walk(&(Walk){array, .inner = {first, count, 1}}, out, error);
}

void packed_add_needs(const Array *array, const Window *window, Needs *needs) {
    const Packed *packed = (const Packed *)array->reader;
    Walk walk = walk_window(array, window);
    Fetch fetch = {0};
    turn_to(&fetch, packed);
    if (window_count(window, array->rank) == array->count || count_ranges(&walk) > MOST_RANGES) {
        for (int role = 0; role < PIECE_COUNT; role++)
            fetch_want_all(&fetch, role);
    } else {
        while (!walk.done)
            want_range(packed, walk_next(&walk, array->count), &fetch);
    }
    if (ops_of(packed)->wants_by_groups)
        fetch_want_all(&fetch, PIECE_GROUPS);
    fetch_add_needs(&fetch, needs);
    fetch_free(&fetch);
}

#include "tensor/chunks/chunked.h"

Range range_clip(Range range, int64_t low, int64_t size, int64_t *skipped) {
    int64_t start = range.start - low;
    int64_t step = range.count > 1 ? range.step : 1;
    int64_t near = step > 0 ? -start : start - (size - 1);
    int64_t far = step > 0 ? size - 1 - start : start;
    *skipped = near > 0 ? ceil_div(near, llabs(step)) : 0;
    int64_t end = far < 0 ? 0 : MIN(range.count, far / llabs(step) + 1);
    return (Range){start + *skipped * step, MAX(end - *skipped, 0), step};
}

/* The part of a window that lies in one box. */
typedef struct {
    Window window;              /* counted from the box's corner */
    int64_t corner[LIMIT_RANK]; /* where it starts in the whole window */
    int64_t count;
} Overlap;

static bool intersect(const Box *box, int rank, const Window *window, Overlap *overlap) {
    overlap->count = 1;
    for (int axis = 0; axis < rank; axis++) {
        Range range = range_clip(window->axes[axis], box->corner[axis], box->shape[axis],
                                 &overlap->corner[axis]);
        if (!range.count)
            return false;
        overlap->window.axes[axis] = range;
        overlap->count *= range.count;
    }
    return true;
}

/* Where the overlap starts among the window's values, if it is one run of them; or NONE. */
static int64_t find_run(const Overlap *overlap, const Window *window, int rank) {
    int64_t position = 0;
    bool has_spread = false;
    for (int axis = 0; axis < rank; axis++) {
        int64_t count = overlap->window.axes[axis].count;
        if (has_spread && count != window->axes[axis].count)
            return NONE;
        has_spread = has_spread || count > 1;
        position = position * window->axes[axis].count + overlap->corner[axis];
    }
    return position;
}

/* A window on its way from the boxes to `out`. */
typedef struct {
    const BoxOps *ops;
    const Array *array;
    const Window *window;
    size_t value_size;
    char *out;
    Error *error;
    int64_t wanted;
    bool has_failed;
    bool is_complete; /* one box had all of it */
    char *values;     /* of the latest box */
    char *filled;     /* a flag for each value, where there may be gaps */
} Assembly;

static char *make_room(Assembly *assembly, int64_t count) {
    assembly->values = mem_resize(assembly->values, count, assembly->value_size);
    return assembly->values;
}

static void mark_filled(Assembly *assembly, const Overlap *overlap, int64_t count) {
    if (!assembly->filled)
        assembly->filled = mem_zeroed(assembly->wanted, 1);
    const char *ones = memset(make_room(assembly, count), 1, count);
    window_place(assembly->window, &overlap->window, overlap->corner, assembly->array->rank, 1,
                 ones, assembly->filled);
}

static bool add_box(void *context, const Box *box) {
    Assembly *assembly = context;
    int rank = assembly->array->rank;
    Overlap overlap;
    if (!intersect(box, rank, assembly->window, &overlap))
        return true;
    int64_t count = overlap.count;
    int64_t run = find_run(&overlap, assembly->window, rank);
    char *values =
        run == NONE ? make_room(assembly, count) : assembly->out + run * assembly->value_size;
    if (!assembly->ops->read(assembly->array, box, &overlap.window, values, assembly->error)) {
        assembly->has_failed = true;
        return false;
    }
    if (run == NONE)
        window_place(assembly->window, &overlap.window, overlap.corner, rank, assembly->value_size,
                     values, assembly->out);
    assembly->is_complete = count == assembly->wanted;
    if (!assembly->is_complete && assembly->ops->tell_gap)
        mark_filled(assembly, &overlap, count);
    return !assembly->is_complete;
}

static bool has_gap(const Assembly *assembly) {
    if (assembly->is_complete || !assembly->ops->tell_gap)
        return false;
    return !assembly->filled || memchr(assembly->filled, 0, assembly->wanted);
}

bool chunked_read(const BoxOps *ops, const Array *array, const Window *window, size_t value_size,
                  void *out, Error *error) {
    Assembly assembly = {
        ops, array, window, value_size, out, error, .wanted = window_count(window, array->rank)};
    ops->search(array, window, add_box, &assembly);
    if (!assembly.has_failed && has_gap(&assembly)) {
        ops->tell_gap(array, error);
        assembly.has_failed = true;
    }
    free(assembly.values);
    free(assembly.filled);
    return !assembly.has_failed;
}

typedef struct {
    const BoxOps *ops;
    const Array *array;
    const Window *window;
    Needs *needs;
} Survey;

static bool add_box_needs(void *context, const Box *box) {
    const Survey *survey = context;
    Overlap overlap;
    if (intersect(box, survey->array->rank, survey->window, &overlap))
        survey->ops->needs(survey->array, box, &overlap.window, survey->needs);
    return true;
}

void chunked_add_needs(const BoxOps *ops, const Array *array, const Window *window, Needs *needs) {
    ops->search(array, window, add_box_needs, &(Survey){ops, array, window, needs});
}

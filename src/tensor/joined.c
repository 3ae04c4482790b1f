#include "tensor/joined.h"

typedef struct {
    Reader reader;
    Array array;
    const Array *base;
    int axis;
    const Range *runs;
} Joined;

/* The run that has an index of the view, which becomes one within the run. */
static const Range *find_run(const Joined *joined, int64_t *index) {
    const Range *run = joined->runs;
    for (; *index >= run->count; run++)
        *index -= run->count;
    return run;
}

/* What the base has of `asked` from its entry `done` on, as far as that lies in one run. */
static Range next_part(const Joined *joined, Range asked, int64_t done) {
    int64_t index = asked.start + done * asked.step;
    const Range *run = find_run(joined, &index);
    int64_t room = asked.step > 0 ? run->count - index : index + 1;
    int64_t count = MIN(asked.count - done, ceil_div(room, llabs(asked.step)));
    return (Range){run->start + index, count, count > 1 ? asked.step : 1};
}

static bool read_joined(const Array *array, const Window *window, void *out, Error *error) {
    const Joined *joined = (const Joined *)array->reader;
    int axis = joined->axis;
    size_t size = repr_size(array->dtype->repr);
    void *scratch = mem_resize(NULL, window_count(window, array->rank), size);
    Window part = *window;
    int64_t corner[LIMIT_RANK] = {0};
    bool ok = true;
    while (ok && corner[axis] < window->axes[axis].count) {
        part.axes[axis] = next_part(joined, window->axes[axis], corner[axis]);
        ok = array_read_window(joined->base, &part, scratch, error);
        if (ok)
            window_place(window, &part, corner, array->rank, size, scratch, out);
        corner[axis] += part.axes[axis].count;
    }
    free(scratch);
    return ok;
}

static void add_joined_needs(const Array *array, const Window *window, Needs *needs) {
    const Joined *joined = (const Joined *)array->reader;
    int axis = joined->axis;
    Window part = *window;
    for (int64_t done = 0; done < window->axes[axis].count; done += part.axes[axis].count) {
        part.axes[axis] = next_part(joined, window->axes[axis], done);
        array_add_needs(joined->base, &part, needs);
    }
}

const Array *joined_new(Arena *arena, const Array *base, int axis, const Range *runs, int count) {
    static const ReaderOps ops = {.window = read_joined, .needs = add_joined_needs};
    Joined *joined = arena_new(arena, Joined);
    *joined = (Joined){{&ops}, *base, base, axis, arena_copy(arena, runs, count, sizeof *runs)};
    int64_t *shape = arena_copy(arena, base->shape, base->rank, sizeof *shape);
    shape[axis] = 0;
    for (int i = 0; i < count; i++)
        shape[axis] += runs[i].count;
    joined->array.shape = shape;
    joined->array.count = base->count / base->shape[axis] * shape[axis];
    joined->array.reader = base->reader ? &joined->reader : NULL;
    return &joined->array;
}

int64_t joined_source(const Array *view, int64_t index) {
    const Range *run = find_run((const Joined *)view->reader, &index);
    return run->start + index;
}

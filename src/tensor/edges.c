#include "tensor/edges.h"

typedef struct {
    Reader reader;
    Array array;
    const Array *base;
    int64_t edge;
} Edges;

typedef struct {
    const Edges *edges;
    const Window *whole;
    Window part;
    int64_t corner[LIMIT_RANK];
    void *scratch, *out;
    Needs *needs; /* if set, nothing is read */
} Corners;

/* Takes the window one corner of the base at a time. Steps are 1: only runs are read. */
static bool read_corners(Corners *job, int axis, Error *error) {
    const Array *base = job->edges->base;
    if (axis == base->rank && job->needs) {
        array_add_needs(base, &job->part, job->needs);
        return true;
    }
    if (axis == base->rank) {
        if (!array_read_window(base, &job->part, job->scratch, error))
            return false;
        window_place(job->whole, &job->part, job->corner, base->rank, repr_size(base->dtype->repr),
                     job->scratch, job->out);
        return true;
    }
    Range asked = job->whole->axes[axis];
    int64_t gap = base->shape[axis] - job->edges->array.shape[axis];
    int64_t leading = gap ? CLAMP(job->edges->edge - asked.start, 0, asked.count) : asked.count;
    Range sides[] = {{asked.start, leading, 1},
                     {asked.start + leading + gap, asked.count - leading, 1}};
    for (int side = 0; side < 2; side++) {
        job->part.axes[axis] = sides[side];
        job->corner[axis] = side ? leading : 0;
        if (sides[side].count && !read_corners(job, axis + 1, error))
            return false;
    }
    return true;
}

static bool read_edges(const Array *array, const Window *window, void *out, Error *error) {
    Corners job = {.edges = (const Edges *)array->reader, .whole = window, .out = out};
    job.scratch =
        mem_resize(NULL, window_count(window, array->rank), repr_size(array->dtype->repr));
    bool ok = read_corners(&job, 0, error);
    free(job.scratch);
    return ok;
}

static void add_edges_needs(const Array *array, const Window *window, Needs *needs) {
    Corners job = {.edges = (const Edges *)array->reader, .whole = window, .needs = needs};
    read_corners(&job, 0, NULL);
}

const Array *edges_view(Arena *arena, const Array *base, int64_t edge) {
    static const ReaderOps ops = {.window = read_edges, .needs = add_edges_needs};
    Edges *edges = arena_new(arena, Edges);
    *edges = (Edges){{&ops}, *base, base, edge};
    int64_t *shape = arena_array(arena, int64_t, base->rank);
    edges->array.shape = shape;
    edges->array.reader = &edges->reader;
    edges->array.count = 1;
    for (int axis = 0; axis < base->rank; axis++)
        edges->array.count *= shape[axis] = MIN(base->shape[axis], 2 * edge);
    return &edges->array;
}

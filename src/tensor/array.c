#include "tensor/array.h"

#include "base/number.h"
#include "io/batch.h"

bool array_borrow_shape(Array *array, const int64_t *shape, int64_t rank, Error *error) {
    if (rank < 0 || rank > LIMIT_RANK)
        return fail(error, "%lld axes are over the limit of %d", (long long)rank, LIMIT_RANK);
    int64_t extent = 1; /* leaves out empty axes, so that strides cannot overflow either */
    bool empty = false;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return fail(error, "the shape has a negative size");
        empty |= !shape[axis];
        extent = capped_mul(extent, MAX(shape[axis], 1));
    }
    if (extent > LIMIT_ELEMENTS)
        return fail(error, "the shape is over the limit of %s elements",
                    number_grouped(LIMIT_ELEMENTS).text);
    array->shape = shape;
    array->rank = (int)rank;
    array->count = empty ? 0 : extent;
    return true;
}

bool array_set_shape(Array *array, Arena *arena, const int64_t *shape, int64_t rank, Error *error) {
    if (!array_borrow_shape(array, shape, rank, error))
        return false;
    array->shape = arena_copy(arena, shape, rank, sizeof *shape);
    return true;
}

bool array_same_shape(const Array *a, const Array *b) {
    return a->rank == b->rank &&
           (a->rank <= 0 || memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0);
}

void array_add_shape(Text *text, const Array *array) {
    text_add(text, array->rank == NONE ? "?" : "[");
    for (int axis = 0; axis < array->rank; axis++) {
        text_add(text, axis ? ", " : "");
        text_add_int(text, array->shape[axis]);
    }
    text_add(text, array->rank == NONE ? "" : "]");
}

cJSON *shape_to_json(const Array *array) {
    cJSON *shape = array->rank == NONE ? cJSON_CreateNull() : cJSON_CreateArray();
    for (int axis = 0; axis < array->rank; axis++)
        cJSON_AddItemToArray(shape, json_new_int(array->shape[axis]));
    return shape;
}

bool array_check_readable(const Array *array, Error *error) {
    if (array->absence)
        return fail(error, "no data: %s", array->absence);
    if (!array->dtype || array->dtype->repr == REPR_NONE)
        return fail(error, "values of dtype %s cannot be decoded", dtype_name(array->dtype));
    if (array->rank == NONE || (!array->reader && array->count))
        return fail(error, "no data: the source holds no values for it");
    return true;
}

void array_add_needs(const Array *array, const Window *window, Needs *needs) {
    if (!array_check_readable(array, &(Error){0}) || !array->count || !array->reader->ops->needs)
        return;
    Window whole;
    for (int axis = 0; axis < array->rank; axis++)
        whole.axes[axis] = (Range){0, array->shape[axis], 1};
    if (!window || window_count(window, array->rank))
        array->reader->ops->needs(array, window ? window : &whole, needs);
}

bool array_read_window(const Array *array, const Window *window, void *out, Error *error) {
    return array_check_readable(array, error) &&
           (!window_count(window, array->rank) ||
            array->reader->ops->window(array, window, out, error));
}

int64_t array_leading_window(const Array *array, int64_t first, int64_t count, Window *window) {
    int64_t index[LIMIT_RANK];
    int64_t size = 1;
    array_unravel(array, first, index);
    bool whole_so_far = true;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        int64_t taken = whole_so_far ? MIN(array->shape[axis] - index[axis], count / size) : 1;
        window->axes[axis] = (Range){index[axis], taken, 1};
        whole_so_far &= taken == array->shape[axis];
        size *= taken;
    }
    return size;
}

bool array_read_run(const Array *array, int64_t first, int64_t count, void *out, Error *error) {
    if (!array_check_readable(array, error))
        return false;
    if (count > 0 && array->reader->ops->run)
        return array->reader->ops->run(array, first, count, out, error);
    for (char *next = out; count > 0;) {
        Window window;
        int64_t size = array_leading_window(array, first, count, &window);
        if (!array->reader->ops->window(array, &window, next, error))
            return false;
        next += size * repr_size(array->dtype->repr);
        first += size;
        count -= size;
    }
    return true;
}

bool array_read_floats(const Array *array, int64_t first, int64_t count, float *out, Error *error) {
    if (!array_check_readable(array, error))
        return false;
    Repr repr = array->dtype->repr;
    if (repr == REPR_F32)
        return array_read_run(array, first, count, out, error);
    void *wide = mem_zeroed(count, repr_size(repr));
    bool ok = array_read_run(array, first, count, wide, error);
    for (int64_t i = 0; ok && i < count; i++)
        out[i] = (float)repr_real(repr, wide, i);
    free(wide);
    return ok;
}

void array_add_run_needs(const Array *array, int64_t first, int64_t count, Needs *needs) {
    while (count > 0) {
        Window window;
        int64_t size = array_leading_window(array, first, count, &window);
        array_add_needs(array, &window, needs);
        first += size;
        count -= size;
    }
}

bool array_fetch_window(const Array *array, const Window *window, void *out, Error *error) {
    Batch batch = {0};
    array_add_needs(array, window, &batch.needs);
    bool ok = batch_begin(&batch, error) && array_read_window(array, window, out, error);
    batch_end(&batch);
    return ok;
}

bool array_fetch_run(const Array *array, int64_t first, int64_t count, void *out, Error *error) {
    Batch batch = {0};
    array_add_run_needs(array, first, count, &batch.needs);
    bool ok = batch_begin(&batch, error) && array_read_run(array, first, count, out, error);
    batch_end(&batch);
    return ok;
}

bool array_is_remote(const Array *array) {
    Needs needs = {0};
    array_add_run_needs(array, 0, MIN(array->count, 1), &needs);
    bool is_remote = needs_remote_size(&needs) > 0;
    vec_free(&needs);
    return is_remote;
}

void array_unravel(const Array *array, int64_t position, int64_t *index) {
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        int64_t size = MAX(array->shape[axis], 1);
        index[axis] = position % size;
        position /= size;
    }
}

int64_t array_ravel(const Array *array, const int64_t *index) {
    int64_t position = 0;
    for (int axis = 0; axis < array->rank; axis++)
        position = position * array->shape[axis] + index[axis];
    return position;
}

int64_t window_count(const Window *window, int rank) {
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= window->axes[axis].count;
    return count;
}

bool window_advance(const Window *window, int axes, int64_t *index) {
    for (int axis = axes - 1; axis >= 0; axis--) {
        if (++index[axis] < window->axes[axis].count)
            return true;
        index[axis] = 0;
    }
    return false;
}

void window_place(const Window *whole, const Window *part, const int64_t *corner, int rank,
                  size_t value_size, const void *values, void *out) {
    size_t row_bytes = (rank ? part->axes[rank - 1].count : 1) * value_size;
    int64_t rows = rank > 1 ? part->axes[rank - 2].count : 1;
    size_t pitch = (rank ? whole->axes[rank - 1].count : 1) * value_size;
    int64_t index[LIMIT_RANK] = {0};
    const char *row = values;
    do {
        int64_t position = 0;
        for (int axis = 0; axis < rank; axis++)
            position = position * whole->axes[axis].count + corner[axis] + index[axis];
        for (int64_t i = 0; i < rows; i++, row += row_bytes)
            memcpy((char *)out + position * value_size + i * pitch, row, row_bytes);
    } while (window_advance(part, rank - 2, index));
}

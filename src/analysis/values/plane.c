#include "analysis/values/plane.h"

#include "io/batch.h"

Axes axes_choose(const Array *array) {
    Axes best = {{NONE, MAX(array->rank, 0) - 1}};
    int64_t most = 0;
    for (int axis = 0, before = NONE; axis < array->rank; axis++) {
        if (array->shape[axis] <= 1)
            continue;
        int64_t size = array->shape[axis] * (before == NONE ? 1 : array->shape[before]);
        if (size >= most) {
            best = (Axes){{before, axis}};
            most = size;
        }
        before = axis;
    }
    return best;
}

/* `*count` may come to more than the LIMIT_RANK that are kept. */
static bool parse_numbers(const char *text, int64_t *numbers, int *count, Error *error) {
    char *words = mem_string(text);
    bool ok = true;
    *count = 0;
    for (char *rest = words, *word; ok && (word = strsep(&rest, " ,[]"));)
        if (*word) {
            ok = text_to_int(word, &numbers[MIN(*count, LIMIT_RANK - 1)]) ||
                 fail(error, "'%s' is not a whole number", word);
            ++*count;
        }
    free(words);
    return ok;
}

bool axes_parse(const Array *array, const char *text, Axes *axes, Error *error) {
    int64_t numbers[LIMIT_RANK];
    int count;
    if (!parse_numbers(text, numbers, &count, error))
        return false;
    if (count < 1 || count > 2)
        return fail(error, "name two axes, or one to fold into rows");
    Axes parsed = {{NONE, NONE}};
    for (int i = 0; i < count; i++) {
        if (numbers[i] < -array->rank || numbers[i] >= array->rank)
            return fail(error, "there is no axis %lld: the last is %d", (long long)numbers[i],
                        array->rank - 1);
        parsed.of[2 - count + i] = (int)(numbers[i] + array->rank) % array->rank;
    }
    if (parsed.of[DOWN] == parsed.of[ACROSS])
        return fail(error, "the two axes must differ");
    *axes = parsed;
    return true;
}

bool position_parse(const Array *array, const char *text, int64_t *position, Error *error) {
    int64_t index[LIMIT_RANK];
    int count;
    if (!parse_numbers(text, index, &count, error))
        return false;
    if (count != array->rank)
        return fail(error, "the tensor has %d %s", array->rank, array->rank == 1 ? "axis" : "axes");
    for (int axis = 0; axis < count; axis++) {
        int64_t size = array->shape[axis];
        if (index[axis] < -size || index[axis] >= size)
            return fail(error, "index %lld is out of range for axis %d, of size %lld",
                        (long long)index[axis], axis, (long long)size);
        index[axis] += index[axis] < 0 ? size : 0;
    }
    *position = array_ravel(array, index);
    return true;
}

Plane plane_through(const Array *array, Axes axes, int64_t position, int64_t fold) {
    Plane plane = {array, axes, {1, 1}, {1, 1}, position, 1};
    for (int direction = DOWN; direction <= ACROSS; direction++) {
        int own = axes.of[direction];
        if (own == NONE)
            continue;
        for (int axis = own + 1; axis < array->rank; axis++)
            plane.strides[direction] *= array->shape[axis];
        plane.sizes[direction] = array->shape[own];
        plane.length *= array->shape[own];
        plane.origin -=
            position / plane.strides[direction] % array->shape[own] * plane.strides[direction];
    }
    if (plane_is_folded(&plane)) {
        plane.sizes[ACROSS] = MIN(fold, plane.length);
        plane.sizes[DOWN] = ceil_div(plane.length, plane.sizes[ACROSS]);
        plane.strides[DOWN] = plane.strides[ACROSS] * plane.sizes[ACROSS];
    }
    return plane;
}

bool plane_equal(const Plane *a, const Plane *b) {
    return a->array == b->array && a->origin == b->origin && a->sizes[ACROSS] == b->sizes[ACROSS] &&
           a->axes.of[DOWN] == b->axes.of[DOWN] && a->axes.of[ACROSS] == b->axes.of[ACROSS];
}

int64_t plane_position(const Plane *plane, Spot spot) {
    if (spot.at[DOWN] * plane->sizes[ACROSS] + spot.at[ACROSS] >= plane->length)
        return NONE;
    return plane->origin + spot.at[DOWN] * plane->strides[DOWN] +
           spot.at[ACROSS] * plane->strides[ACROSS];
}

Spot plane_spot(const Plane *plane, int64_t position) {
    int64_t along = position / plane->strides[ACROSS], width = plane->sizes[ACROSS];
    if (plane_is_folded(plane))
        return (Spot){{along % plane->length / width, along % plane->length % width}};
    return (Spot){{position / plane->strides[DOWN] % plane->sizes[DOWN], along % width}};
}

int64_t plane_label(const Plane *plane, int direction, int64_t at) {
    return direction == DOWN && plane_is_folded(plane) ? at * plane->sizes[ACROSS] : at;
}

/* The window of a region, from its row `row` on. Returns how many rows that holds: all, but for a
 * part of a folded axis's width. */
static int64_t find_window(const Plane *plane, const Region *region, int64_t row, Window *window) {
    int64_t index[LIMIT_RANK];
    array_unravel(plane->array, plane->origin, index);
    for (int axis = 0; axis < plane->array->rank; axis++)
        window->axes[axis] = (Range){index[axis], 1, 1};
    if (!plane_is_folded(plane)) {
        for (int direction = DOWN; direction <= ACROSS; direction++)
            window->axes[plane->axes.of[direction]] =
                (Range){region->start[direction], region->count[direction], 1};
        return region->count[DOWN];
    }
    int64_t width = region->count[ACROSS];
    int64_t rows = width == plane->sizes[ACROSS] ? region->count[DOWN] : 1;
    int64_t first = (region->start[DOWN] + row) * plane->sizes[ACROSS] + region->start[ACROSS];
    if (plane->axes.of[ACROSS] != NONE)
        window->axes[plane->axes.of[ACROSS]] =
            (Range){first, CLAMP(plane->length - first, 0, rows * width), 1};
    return rows;
}

void plane_add_needs(const Plane *plane, const Region *region, Needs *needs) {
    for (int64_t row = 0; row < region->count[DOWN];) {
        Window window;
        row += find_window(plane, region, row, &window);
        array_add_needs(plane->array, &window, needs);
    }
}

bool plane_read(const Plane *plane, const Region *region, void *out, Error *error) {
    size_t row_size = region->count[ACROSS] * repr_size(plane->array->dtype->repr);
    Batch batch = {0};
    plane_add_needs(plane, region, &batch.needs);
    bool ok = batch_begin(&batch, error);
    for (int64_t row = 0, rows; ok && row < region->count[DOWN]; row += rows) {
        Window window;
        rows = find_window(plane, region, row, &window);
        ok = array_read_window(plane->array, &window, (char *)out + row * row_size, error);
    }
    batch_end(&batch);
    return ok;
}

int64_t plane_offset(const Plane *plane, const Region *region, Spot spot) {
    int inner = plane_is_turned(plane) ? DOWN : ACROSS;
    int outer = inner == DOWN ? ACROSS : DOWN;
    return (spot.at[outer] - region->start[outer]) * region->count[inner] + spot.at[inner] -
           region->start[inner];
}

bool region_holds(const Region *region, Spot spot) {
    return region_covers(region, &(Region){{spot.at[DOWN], spot.at[ACROSS]}, {1, 1}});
}

bool region_covers(const Region *region, const Region *part) {
    for (int i = DOWN; i <= ACROSS; i++)
        if (part->start[i] < region->start[i] ||
            part->start[i] + part->count[i] > region->start[i] + region->count[i])
            return false;
    return true;
}

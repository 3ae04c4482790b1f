#include "tensor/slice.h"

#include "tensor/joined.h"
#include "tensor/named.h"

typedef struct {
    Reader reader;
    Array array;
    const Array *base;
    Window taken;            /* of the base */
    int axis_of[LIMIT_RANK]; /* for each axis of the base, that of the view, or NONE */
    const Array *whole;      /* the base, or what that joins runs of */
    int joined_axis;         /* or NONE */
} Slice;

static const Array *find_in_base(const Array *array, const Window *window, Window *inner) {
    const Slice *slice = (const Slice *)array->reader;
    for (int axis = 0; axis < slice->base->rank; axis++) {
        Range taken = slice->taken.axes[axis];
        int outer = slice->axis_of[axis];
        Range asked = outer == NONE ? (Range){0, 1, 1} : window->axes[outer];
        inner->axes[axis] = (Range){taken.start + asked.start * taken.step, asked.count,
                                    asked.count > 1 ? asked.step * taken.step : 1};
    }
    return slice->base;
}

static bool read_slice(const Array *array, const Window *window, void *out, Error *error) {
    Window inner;
    return array_read_window(find_in_base(array, window, &inner), &inner, out, error);
}

static void add_slice_needs(const Array *array, const Window *window, Needs *needs) {
    Window inner;
    array_add_needs(find_in_base(array, window, &inner), &inner, needs);
}

/* An empty bound leaves `*number` as it is. Huge ones act as any other past the end. */
static bool parse_bound(char *text, int64_t *number, Error *error) {
    text = text ? text_trim(text) : "";
    if (!*text)
        return true;
    if (!text_to_int(text, number))
        return fail(error, "'%s' is not a whole number; a slice looks like [0, 2:8, ::-1]", text);
    *number = CLAMP(*number, -4 * LIMIT_ELEMENTS, 4 * LIMIT_ELEMENTS);
    return true;
}

static bool parse_range(char *item, int64_t size, Range *range, Error *error) {
    char *start_text = strsep(&item, ":");
    char *stop_text = strsep(&item, ":");
    int64_t step = 1;
    if (!parse_bound(item, &step, error))
        return false;
    if (!step)
        return fail(error, "the step cannot be zero");
    int64_t bounds[2] = {step > 0 ? 0 : size, step > 0 ? size : -size - 1};
    if (!parse_bound(start_text, &bounds[0], error) || !parse_bound(stop_text, &bounds[1], error))
        return false;
    for (int i = 0; i < 2; i++) {
        int64_t bound = bounds[i] < 0 ? bounds[i] + size : bounds[i];
        bounds[i] = step > 0 ? CLAMP(bound, 0, size) : CLAMP(bound, -1, size - 1);
    }
    int64_t distance = step > 0 ? bounds[1] - bounds[0] : bounds[0] - bounds[1];
    *range = (Range){bounds[0], ceil_div(MAX(distance, 0), llabs(step)), step};
    return true;
}

static bool parse_index(char *item, int axis, int64_t size, Range *range, Error *error) {
    int64_t index = 0;
    if (!parse_bound(item, &index, error))
        return false;
    if (index < -size || index >= size)
        return fail(error, "index %s is out of range for axis %d, of size %lld", item, axis,
                    (long long)size);
    *range = (Range){index < 0 ? index + size : index, 1, 1};
    return true;
}

typedef struct {
    char *items[2 * LIMIT_RANK + 1];
    int count, indexed; /* `indexed` counts those that use up an axis */
    Named named[LIMIT_RANK];
    int named_count; /* these are not among the items */
} Items;

/* As strsep, but a comma in quotes separates nothing. */
static char *next_item(char **text) {
    char *item = *text;
    char *end = item + named_span(item, ",");
    *text = *end ? end + 1 : NULL;
    *end = '\0';
    return text_trim(item);
}

static bool split_items(char *text, Items *items, Error *error) {
    text = text_trim(text);
    if ((*text == '[') != text_ends(text, "]"))
        return fail(error, "its brackets do not match");
    if (*text == '[') {
        text[strlen(text) - 1] = '\0';
        text++;
    }
    int ellipses = 0;
    while (text) {
        char *item = next_item(&text);
        if (!*item && !text)
            break;
        if (!*item || items->count == COUNT_OF(items->items) - 1)
            return fail(error, *item ? "too many indices" : "an index is missing before a comma");
        items->items[items->count++] = item;
        if (text_equal(item, "..."))
            ellipses++;
        else if (!text_equal(item, "None"))
            items->indexed++;
    }
    if (!ellipses)
        items->items[items->count++] = "...";
    return ellipses <= 1 || fail(error, "only one ... is allowed");
}

static const Named *named_on(const Items *items, int axis) {
    for (int i = 0; i < items->named_count; i++)
        if (items->named[i].axis == axis)
            return &items->named[i];
    return NULL;
}

/* Takes out the items that find their axes themselves. */
static bool find_named(const Array *base, const Meanings *meanings, Items *items, Error *error) {
    int kept = 0;
    for (int i = 0; i < items->count; i++) {
        Named named;
        if (!named_is_item(items->items[i])) {
            items->items[kept++] = items->items[i];
            continue;
        }
        if (!named_parse(base, meanings, items->items[i], &named, error))
            return false;
        if (named.axis == NONE) {
            items->indexed--;
            continue;
        }
        if (named_on(items, named.axis))
            return fail(error, "it names axis %d twice", named.axis);
        items->named[items->named_count++] = named;
    }
    items->count = kept;
    return true;
}

/* A slice on its way through the axes of its base. */
typedef struct {
    Slice *slice;
    const Items *items;
    int axis, rank;
    int64_t shape[3 * LIMIT_RANK];
} Taking;

static void take(Taking *taking, Range range, bool keeps_axis) {
    taking->slice->taken.axes[taking->axis] = range;
    taking->slice->axis_of[taking->axis++] = keeps_axis ? taking->rank : NONE;
    if (keeps_axis)
        taking->shape[taking->rank++] = range.count;
}

static Range all_of_next(const Taking *taking) {
    return (Range){0, taking->slice->base->shape[taking->axis], 1};
}

static void pass_named(Taking *taking) {
    for (const Named *named; (named = named_on(taking->items, taking->axis));)
        take(taking, named->run_count > 1 ? all_of_next(taking) : named->runs[0],
             !named->drops_axis);
}

static bool apply_item(Taking *taking, char *item, Error *error) {
    if (text_equal(item, "None")) {
        taking->shape[taking->rank++] = 1;
        return true;
    }
    bool rest = text_equal(item, "...");
    bool ranged = rest || strchr(item, ':');
    for (int left = rest ? taking->slice->base->rank - taking->items->indexed : 1; left; left--) {
        pass_named(taking);
        Range range = all_of_next(taking);
        if (!rest && !(ranged ? parse_range(item, range.count, &range, error)
                              : parse_index(item, taking->axis, range.count, &range, error)))
            return false;
        take(taking, range, ranged);
    }
    return true;
}

static bool apply_items(Slice *slice, const Items *items, Arena *arena, Error *error) {
    Taking taking = {.slice = slice, .items = items};
    for (int i = 0; i < items->count; i++)
        if (!apply_item(&taking, items->items[i], error))
            return false;
    pass_named(&taking);
    return array_set_shape(&slice->array, arena, taking.shape, taking.rank, error);
}

static Slice *new_slice(Arena *arena, const Array *base, const Items *items) {
    static const ReaderOps ops = {.window = read_slice, .needs = add_slice_needs};
    Slice *slice = arena_new(arena, Slice);
    *slice = (Slice){{&ops}, *base, base, .whole = base, .joined_axis = NONE};
    slice->array.reader = base->reader ? &slice->reader : NULL;
    for (int i = 0; i < items->named_count; i++) {
        const Named *named = &items->named[i];
        if (named->run_count == 1)
            continue;
        slice->base = joined_new(arena, base, named->axis, named->runs, named->run_count);
        slice->joined_axis = named->axis;
    }
    return slice;
}

static const Meanings *carry_over(const Meanings *whole, const Slice *slice, const Items *items,
                                  Arena *arena) {
    Meanings *own = arena_copy(arena, whole, 1, sizeof *whole);
    memset(own->axes, 0, sizeof own->axes);
    for (int axis = 0; axis < slice->base->rank; axis++) {
        if (slice->axis_of[axis] == NONE)
            continue;
        Meaning *meaning = &own->axes[slice->axis_of[axis]];
        *meaning = whole->axes[axis];
        meaning->runs[0] = slice->taken.axes[axis];
        meaning->run_count = 1;
        const Named *named = named_on(items, axis);
        if (named) {
            memcpy(meaning->runs, named->runs, sizeof named->runs);
            meaning->run_count = named->run_count;
        }
    }
    return own;
}

const Array *slice_parse(Arena *arena, const Array *base, const char *text,
                         const Meanings **meanings, Error *error) {
    const Meanings *whole = meanings ? *meanings : NULL;
    Items items = {0};
    if (!split_items(arena_string(arena, text), &items, error))
        return NULL;
    if (items.count == 1 && !items.indexed)
        return base;
    if (base->rank == NONE)
        return fail_null(error, "the tensor's shape is not known");
    if (!find_named(base, whole, &items, error))
        return NULL;
    if (items.indexed > base->rank)
        return fail_null(error, "too many indices: the tensor has %d %s", base->rank,
                         base->rank == 1 ? "axis" : "axes");
    Slice *slice = new_slice(arena, base, &items);
    if (!apply_items(slice, &items, arena, error))
        return NULL;
    if (whole && !whole->is_one_expert) /* such a one says nothing of axes */
        *meanings = carry_over(whole, slice, &items, arena);
    return &slice->array;
}

size_t slice_start(const char *text) {
    const char *last = NULL;
    for (const char *at = strchr(text, '['); at && *at; at += 1 + named_span(at + 1, "["))
        last = at;
    return last ? (size_t)(last - text) : strlen(text);
}

int64_t slice_position_in_base(const Array *view, int64_t position) {
    const Slice *slice = (const Slice *)view->reader;
    int64_t own[LIMIT_RANK], index[LIMIT_RANK];
    array_unravel(view, position, own);
    for (int axis = 0; axis < slice->base->rank; axis++) {
        Range taken = slice->taken.axes[axis];
        index[axis] = taken.start +
                      (slice->axis_of[axis] == NONE ? 0 : own[slice->axis_of[axis]] * taken.step);
        if (axis == slice->joined_axis)
            index[axis] = joined_source(slice->base, index[axis]);
    }
    return array_ravel(slice->whole, index);
}

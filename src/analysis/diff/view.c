/* The difference of two values, and of two arrays. */
#include "analysis/diff/steps.h"
#include "tensor/slice.h"
#include "tensor/strided.h"

#include <math.h>

Number number_at(Repr repr, const void *values, int64_t index) {
    enum { LOW_BITS = 0x7ff }; /* without them, a 64-bit integer fits a double */
    if (repr == REPR_C128)
        return (Number){((const double *)values)[2 * index],
                        ((const double *)values)[2 * index + 1], 0};
    if (repr_is_floating(repr))
        return (Number){repr_real(repr, values, index), 0, 0};
    uint64_t bits = ((const uint64_t *)values)[index];
    uint64_t high = bits & ~(uint64_t)LOW_BITS;
    double coarse = repr == REPR_U64 ? (double)high : (double)(int64_t)high;
    double low = (double)(bits & LOW_BITS);
    double real = coarse + low;
    return (Number){real, 0, low - (real - coarse)};
}

static double part_gap(double a, double b) {
    return a == b || (isnan(a) && isnan(b)) ? 0 : b - a;
}

Number number_gap(Number a, Number b) {
    return (Number){part_gap(a.real, b.real) + (b.rest - a.rest),
                    part_gap(a.imaginary, b.imaginary), 0};
}

typedef struct {
    Reader reader;
    const Array *a, *b;
} Difference;

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    const Difference *view = (const Difference *)array->reader;
    Repr repr = array->dtype->repr;
    Repr a_repr = view->a->dtype->repr;
    Repr b_repr = view->b->dtype->repr;
    int64_t count = window_count(window, array->rank);
    void *a = mem_resize(NULL, count, repr_size(a_repr));
    void *b = mem_resize(NULL, count, repr_size(b_repr));
    bool ok = array_read_window(view->a, window, a, error) &&
              array_read_window(view->b, window, b, error);
    for (int64_t i = 0; ok && repr == REPR_F32 && i < count; i++)
        ((float *)out)[i] = (float)part_gap(((float *)a)[i], ((float *)b)[i]);
    for (int64_t i = 0; ok && repr != REPR_F32 && i < count; i++) {
        Number gap = number_gap(number_at(a_repr, a, i), number_at(b_repr, b, i));
        memcpy((char *)out + i * repr_size(repr), (double[]){gap.real, gap.imaginary},
               repr_size(repr));
    }
    free(a);
    free(b);
    return ok;
}

static void add_needs(const Array *array, const Window *window, Needs *needs) {
    const Difference *view = (const Difference *)array->reader;
    array_add_needs(view->a, window, needs);
    array_add_needs(view->b, window, needs);
}

static bool holds_numbers(const Array *array) {
    Error ignored;
    return array_check_readable(array, &ignored) && array->dtype->repr != REPR_TEXT;
}

static const DType *difference_type(Repr a, Repr b) {
    if (a == REPR_C128 || b == REPR_C128)
        return DTYPE(C128);
    return a == REPR_F32 && b == REPR_F32 ? DTYPE(F32) : DTYPE(F64);
}

const Array *diff_own_array(const Diff *diff, const DiffEntry *entry) {
    return entry->own ? entry->own : tensor_array(model_tensor(diff->first, entry->first));
}

int64_t diff_widest_position(const DiffEntry *entry) {
    if (!entry->change.changed)
        return NONE;
    int64_t position = entry->change.widest_at;
    if (entry->is_sliced)
        position = slice_position_in_base(entry->own, position);
    return entry->place ? strides_position(entry->place, position) : position;
}

const Array *diff_difference(const Diff *diff, const DiffEntry *entry, Arena *arena) {
    static const ReaderOps ops = {.window = read_window, .needs = add_needs};
    if (!entry->other)
        return NULL;
    const Array *a = diff_own_array(diff, entry);
    const Array *b = entry->other;
    if (!holds_numbers(a) || !holds_numbers(b))
        return NULL;
    Difference *view = arena_new(arena, Difference);
    *view = (Difference){{&ops}, a, b};
    Array *array = arena_copy(arena, a, 1, sizeof *a);
    array->reader = &view->reader;
    array->dtype = difference_type(a->dtype->repr, b->dtype->repr);
    return array;
}

#include "tensor/shifted.h"

#include <math.h>

typedef struct {
    Reader reader;
    const Array *base;
    float shift;
} Shifted;

static float with_digits_of_f16(float number) {
    enum { DIGITS = 11 };
    int exponent;
    float fraction = frexpf(number, &exponent);
    return isfinite(number) ? ldexpf(rintf(ldexpf(fraction, DIGITS)), exponent - DIGITS) : number;
}

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    const Shifted *view = (const Shifted *)array->reader;
    if (!array_read_window(view->base, window, out, error))
        return false;
    float *floats = out;
    int64_t count = window_count(window, array->rank);
    for (int64_t i = 0; i < count; i++) {
        if (array->dtype == DTYPE(F64))
            ((double *)out)[i] += view->shift;
        else if (view->base->dtype == DTYPE(F16))
            floats[i] = with_digits_of_f16(floats[i] + view->shift);
        else
            floats[i] += view->shift;
    }
    return true;
}

static void add_needs(const Array *array, const Window *window, Needs *needs) {
    array_add_needs(((const Shifted *)array->reader)->base, window, needs);
}

const Array *shifted_view(Arena *arena, const Array *base, float shift) {
    static const ReaderOps ops = {.window = read_window, .needs = add_needs};
    if (!base->reader || !base->dtype ||
        (base->dtype->repr != REPR_F32 && base->dtype->repr != REPR_F64))
        return base;
    Shifted *view = arena_new(arena, Shifted);
    *view = (Shifted){{&ops}, base, shift};
    Array *array = arena_copy(arena, base, 1, sizeof *base);
    array->dtype = base->dtype->repr == REPR_F32 ? DTYPE(F32) : DTYPE(F64);
    array->reader = &view->reader;
    return array;
}

/* Readers for tensors whose values are not quite what is stored. */
#include "formats/torch/view.h"

typedef struct {
    Reader reader;
    Array stored;
    bool flips_real, flips_imaginary;
} Signed;

static bool read_signed(const Array *array, const Window *window, void *out, Error *error) {
    const Signed *own = (const Signed *)array->reader;
    if (!array_read_window(&own->stored, window, out, error))
        return false;
    Repr repr = array->dtype->repr;
    int64_t count = window_count(window, array->rank) * (repr == REPR_C128 ? 2 : 1);
    for (int64_t i = 0; i < count; i++) {
        bool is_imaginary = repr == REPR_C128 && i % 2;
        bool flips = is_imaginary ? own->flips_imaginary : own->flips_real;
        if (!flips)
            continue;
        if (repr == REPR_F32)
            ((float *)out)[i] = -((float *)out)[i];
        else if (repr_is_floating(repr))
            ((double *)out)[i] = -((double *)out)[i];
        else
            ((uint64_t *)out)[i] = -((uint64_t *)out)[i];
    }
    return true;
}

static void add_signed_needs(const Array *array, const Window *window, Needs *needs) {
    array_add_needs(&((const Signed *)array->reader)->stored, window, needs);
}

void torch_apply_signs(const View *view, Array *array, Arena *arena) {
    static const ReaderOps ops = {.window = read_signed, .needs = add_signed_needs};
    if (!array->reader || (!view->conjugated && !view->negated))
        return;
    Signed *own = arena_new(arena, Signed);
    *own = (Signed){{&ops}, *array, view->negated, view->negated != view->conjugated};
    array->reader = &own->reader;
}

typedef struct {
    Reader reader;
    Array codes;
    Quantizer quantizer;
} Quantized;

/* A range of a list of real numbers, as doubles for the caller to free. */
static double *read_reals(const Array *array, Range range, Error *error) {
    void *values = mem_zeroed(range.count, repr_size(array->dtype->repr));
    bool ok = array_read_window(array, &(Window){{range}}, values, error);
    double *reals = ok ? mem_array(double, range.count) : NULL;
    for (int64_t i = 0; ok && i < range.count; i++)
        reals[i] = repr_real(array->dtype->repr, values, i);
    free(values);
    return reals;
}

static Range channels_of(const Quantizer *quantizer, const Window *window) {
    return quantizer->axis == NONE ? (Range){0, 1, 1} : window->axes[quantizer->axis];
}

static bool read_quantized(const Array *array, const Window *window, void *out, Error *error) {
    const Quantized *own = (const Quantized *)array->reader;
    int axis = own->quantizer.axis;
    Range channels = channels_of(&own->quantizer, window);
    int64_t count = window_count(window, array->rank);
    int64_t run = 1;
    for (int inner = axis + 1; inner < array->rank; inner++)
        run *= window->axes[inner].count;
    double *scales = read_reals(&own->quantizer.scales, channels, error);
    double *zeros = scales ? read_reals(&own->quantizer.zero_points, channels, error) : NULL;
    int64_t *codes = mem_array(int64_t, count);
    bool ok = zeros && array_read_window(&own->codes, window, codes, error);
    /* PyTorch rounds a lone scale to a float first, and those of channels not at all. */
    for (int64_t start = 0; ok && start < count; start += run) {
        int64_t channel = start / run % channels.count;
        double scale = axis == NONE ? (float)scales[channel] : scales[channel];
        for (int64_t i = start; i < start + run; i++)
            ((float *)out)[i] = (float)((float)((double)codes[i] - zeros[channel]) * scale);
    }
    free(scales);
    free(zeros);
    free(codes);
    return ok;
}

static void add_quantized_needs(const Array *array, const Window *window, Needs *needs) {
    const Quantized *own = (const Quantized *)array->reader;
    Window channels = {{channels_of(&own->quantizer, window)}};
    array_add_needs(&own->quantizer.scales, &channels, needs);
    array_add_needs(&own->quantizer.zero_points, &channels, needs);
    array_add_needs(&own->codes, window, needs);
}

void torch_apply_quantizer(const Quantizer *quantizer, const DType *dtype, Array *array,
                           Arena *arena) {
    static const ReaderOps ops = {.window = read_quantized, .needs = add_quantized_needs};
    Quantized *own = arena_new(arena, Quantized);
    *own = (Quantized){{&ops}, *array, *quantizer};
    array->dtype = dtype;
    array->reader = &own->reader;
}

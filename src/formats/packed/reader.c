#include "formats/packed/reader.h"

enum { CHEAP_GAP = 1024 }; /* decoding over this many elements costs less than another run */

/* Decodes `range` of the row-major positions. */
static bool read_range(const Packed *packed, Range range, float *out, Error *error) {
    const PackedOps *ops = (const PackedOps *)packed->reader.ops;
    int64_t step = range.count > 1 ? range.step : 1;
    int64_t gap = llabs(step);
    int64_t most = gap > CHEAP_GAP ? 1 : (LONGEST_RUN - 1) / gap + 1;
    float span[LONGEST_RUN];
    for (int64_t done = 0; done < range.count; done += most) {
        int64_t count = MIN(most, range.count - done);
        int64_t first = range.start + done * step;
        int64_t lowest = step < 0 ? first + (count - 1) * step : first;
        if (!ops->run(packed, lowest, (int)((count - 1) * gap + 1), step == 1 ? out + done : span,
                      error))
            return false;
        for (int64_t i = 0; step != 1 && i < count; i++)
            out[done + i] = span[first - lowest + i * step];
    }
    return true;
}

bool packed_read_window(const Array *array, const Window *window, void *out, Error *error) {
    if (!array->rank)
        return read_range((const Packed *)array->reader, (Range){0, 1, 1}, out, error);
    /* The last axes are one range for as long as the window has them whole. */
    int outer = array->rank - 1;
    Range inner = window->axes[outer];
    for (int64_t size = array->shape[outer];
         outer && inner.count == size && inner.step == 1 && window->axes[outer - 1].step == 1;
         size *= array->shape[outer])
        inner.count *= window->axes[--outer].count;
    int64_t counter[LIMIT_RANK] = {0};
    int64_t index[LIMIT_RANK];
    float *next = out;
    do {
        for (int axis = 0; axis < array->rank; axis++)
            index[axis] = window->axes[axis].start + counter[axis] * window->axes[axis].step;
        inner.start = array_ravel(array, index);
        if (!read_range((const Packed *)array->reader, inner, next, error))
            return false;
        next += inner.count;
    } while (window_advance(window, outer, counter));
    return true;
}

const uint8_t *packed_bytes(const Packed *packed, int piece, int64_t at, int size, uint8_t *buffer,
                            Error *error) {
    const Tensor *tensor = model_tensor(packed->model, piece);
    const Array *array = tensor_array(tensor);
    if (!array_check_readable(array, error))
        return NULL;
    if (!array->reader || !array->reader->ops->stored)
        return fail_null(error, "'%s' is not stored in row-major order", tensor_path(tensor));
    int elements = array->dtype->block_elements;
    int bytes = array->dtype->block_bytes;
    int64_t skipped = at % bytes;
    int64_t blocks = ceil_div(skipped + size, bytes);
    if (!array->reader->ops->stored(array, at / bytes * elements, blocks * elements, buffer, error))
        return NULL;
    buffer[skipped + size] = 0;
    return buffer + skipped;
}

bool packed_read_floats(const Array *array, int64_t first, int count, float *out, Error *error) {
    enum { STEP = 2048 };
    if (array->dtype->repr == REPR_F32)
        return array_read_run(array, first, count, out, error);
    int64_t wide[STEP]; /* pairing lets only integers through besides */
    for (int done = 0; done < count; done += STEP) {
        int taken = MIN(STEP, count - done);
        if (!array_read_run(array, first + done, taken, wide, error))
            return false;
        for (int i = 0; i < taken; i++)
            out[done + i] = (float)wide[i];
    }
    return true;
}

bool packed_floats(const Packed *packed, int piece, int64_t first, int count, float *out,
                   Error *error) {
    const Array *array = tensor_array(model_tensor(packed->model, piece));
    return packed_read_floats(array, first, count, out, error);
}

bool packed_groups(const Packed *packed, int piece, int64_t size, int64_t groups, int64_t first,
                   int count, int *out, Error *error) {
    if (piece == NONE) {
        for (int i = 0; i < count; i++)
            out[i] = (int)((first + i) / size);
        return true;
    }
    const Tensor *tensor = model_tensor(packed->model, piece);
    int64_t *listed = mem_array(int64_t, count);
    bool ok = array_read_run(tensor_array(tensor), first, count, listed, error);
    for (int i = 0; ok && i < count; i++) {
        out[i] = (int)listed[i];
        ok = (listed[i] >= 0 && listed[i] < groups) ||
             fail(error, "'%s' names group %lld, but there are %lld", tensor_path(tensor),
                  (long long)listed[i], (long long)groups);
    }
    free(listed);
    return ok;
}

#include "formats/numpy/npy.h"
#include "formats/writing.h"
#include "tensor/ahead.h"
#include "tensor/slab.h"

enum { SLAB_ELEMENTS = 1 << 18, ALIGNMENT = 64, PREAMBLE_BYTES = 10 };

static bool write_header(FILE *file, const Array *array, Error *error) {
    Text text = {0};
    text_append(&text, "\x93NUMPY\1\0\0\0", PREAMBLE_BYTES);
    text_addf(&text, "{'descr': '%s', 'fortran_order': False, 'shape': (", array->dtype->numpy);
    for (int axis = 0; axis < array->rank; axis++)
        text_addf(&text, "%lld, ", (long long)array->shape[axis]);
    text_add(&text, "), }");
    text_repeat(&text, ' ', ALIGNMENT - 1 - (int)(text.length % ALIGNMENT));
    text_add(&text, "\n");
    uint16_t length = (uint16_t)(text.length - PREAMBLE_BYTES);
    memcpy(text.data + PREAMBLE_BYTES - sizeof length, &length, sizeof length);
    bool ok = writing_put(file, text.data, text.length, error);
    text_free(&text);
    return ok;
}

bool npy_write(FILE *file, const Array *array, Progress *progress, Error *error) {
    if (!array_check_readable(array, error))
        return false;
    if (!array->dtype->numpy)
        return fail(error, "values of dtype %s cannot be exported", array->dtype->name);
    const DType *written = npy_plain_dtype(array->dtype->numpy + 1);
    int64_t run = MAX(SLAB_ELEMENTS, slab_long_run(array, repr_size(array->dtype->repr)));
    Ahead *ahead = ahead_of_runs(array, run);
    char *values = mem_resize(NULL, run, repr_size(array->dtype->repr));
    progress_start(progress, array->count);
    bool ok = write_header(file, array, error);
    for (int64_t first = 0; ok && first < array->count; first += run) {
        int64_t count = MIN(run, array->count - first);
        ahead_reach(ahead, first / run);
        ok = array_fetch_run(array, first, count, values, error);
        if (ok)
            writing_narrow(written, values, count);
        ok = ok && writing_put(file, values, dtype_bytes(written, count), error) &&
             progress_step(progress, count, error);
    }
    ahead_free(ahead);
    free(values);
    return ok;
}

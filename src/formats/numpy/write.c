#include "formats/numpy/npy.h"
#include "tensor/ahead.h"
#include "tensor/floats.h"
#include "tensor/slab.h"

#include <errno.h>
#include <uv.h>

enum { SLAB_ELEMENTS = 1 << 18, ALIGNMENT = 64, PREAMBLE_BYTES = 10 };

static bool write_all(FILE *file, const void *data, size_t size, Error *error) {
    return fwrite(data, 1, size, file) == size || fail(error, "%s", uv_strerror(-errno));
}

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
    bool ok = write_all(file, text.data, text.length, error);
    text_free(&text);
    return ok;
}

/* Narrows decoded values in place to `size` bytes each. Nothing is lost: they were widened. */
static void narrow(Repr repr, char *values, int64_t count, size_t size) {
    size_t wide = repr_size(repr);
    for (int64_t i = 0; size < wide && i < count; i++) {
        const char *in = values + i * wide;
        if (repr == REPR_F32) {
            uint16_t half = float_to_f16(float_from_bits(load_le(in, wide)));
            memcpy(values + i * size, &half, size);
        } else if (repr == REPR_C128) {
            double parts[2];
            memcpy(parts, in, sizeof parts);
            memcpy(values + i * size, (float[]){(float)parts[0], (float)parts[1]}, size);
        } else {
            memmove(values + i * size, in, size);
        }
    }
}

bool npy_write(FILE *file, const Array *array, Progress *progress, Error *error) {
    if (!array_check_readable(array, error))
        return false;
    if (!array->dtype->numpy)
        return fail(error, "values of type %s cannot be exported", array->dtype->name);
    size_t size = strtoul(array->dtype->numpy + 2, NULL, 10);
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
            narrow(array->dtype->repr, values, count, size);
        ok = ok && write_all(file, values, count * size, error) &&
             progress_step(progress, count, error);
    }
    ahead_free(ahead);
    free(values);
    return ok;
}

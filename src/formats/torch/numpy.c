#include "formats/torch/numpy.h"

#include "formats/numpy/npy.h"
#include "formats/strings.h"
#include "tensor/ml_dtypes.h"
#include "tensor/stored.h"

/* The module was numpy.core before it was numpy._core. */
static bool is_made_by(const Pickled *value, const char *function) {
    const char *maker = pickle_class(value);
    return text_starts(maker, "numpy.") && text_equal(text_after_last(maker, '.'), function);
}

/* An array is _reconstruct() with the state (version, shape, dtype, Fortran order, data), or in
 * protocol 5 _frombuffer(data, dtype, shape, order[, axes]). */
const Pickled *numpy_data(const Pickled *value) {
    if (is_made_by(value, "_reconstruct"))
        return pickle_item(pickle_state(value), 4);
    return is_made_by(value, "_frombuffer") ? pickle_argument(value, 0) : NULL;
}

bool numpy_is_array(const Pickled *value) {
    const Pickled *data = numpy_data(value);
    return pickle_is(data, PICKLE_BYTES) || pickle_is(data, PICKLE_TEXT);
}

const Pickled *numpy_objects(const Pickled *value) {
    return pickle_is(numpy_data(value), PICKLE_LIST) ? numpy_data(value) : NULL;
}

/* dtype("f4") with the state (version, byte order, ...). Those of ml_dtypes name a class. */
static const DType *read_dtype(Load *load, const Pickled *dtype, bool *big_endian) {
    const char *class = text_after_last(pickle_global(pickle_argument(dtype, 0)), '.');
    const DType *named = ml_dtype_named(class);
    char description[48];
    snprintf(description, sizeof description, "%.1s%.40s",
             pickle_text(pickle_item(pickle_state(dtype), 1)),
             pickle_text(pickle_argument(dtype, 0)));
    if (pickle_item(pickle_item(pickle_state(dtype), 3), 0)) /* the names of its fields */
        return load_unknown_dtype(load, "structured");
    const DType *described = npy_dtype(load, description, big_endian);
    return named ? named : described;
}

/* Reorders sizes or strides as numpy.transpose(axes) does. */
static bool transpose(int64_t *numbers, int rank, const Pickled *axes) {
    int64_t order[LIMIT_RANK], before[LIMIT_RANK];
    if (pickle_ints(axes, order, LIMIT_RANK) != rank)
        return false;
    memcpy(before, numbers, rank * sizeof *numbers);
    for (int i = 0; i < rank; i++) {
        if (order[i] < 0 || order[i] >= rank)
            return false;
        numbers[i] = before[order[i]];
    }
    return true;
}

bool numpy_read_array(Load *load, const Pickled *value, Bytes *data, Array *array, Error *error) {
    Arena *arena = &load->model->arena;
    bool buffered = is_made_by(value, "_frombuffer");
    const Pickled *fields = buffered ? value->call->arguments : pickle_state(value);
    const Pickled *order = pickle_item(fields, 3);
    int64_t shape[LIMIT_RANK] = {0}, strides[LIMIT_RANK];
    int rank = pickle_ints(pickle_item(fields, buffered ? 2 : 1), shape, LIMIT_RANK);
    if (rank == NONE)
        return fail_damaged(error, "it needs a shape of whole numbers");
    Array stored = {0};
    if (!array_set_shape(&stored, arena, shape, rank, error))
        return false;
    bool fortran = pickle_true(order) || text_equal(pickle_text(order), "F");
    int64_t stride = 1;
    for (int i = 0; i < rank; i++) {
        int64_t axis = fortran ? i : rank - 1 - i;
        strides[axis] = stride;
        stride *= shape[axis];
    }
    const Pickled *axes = buffered ? pickle_item(fields, 4) : NULL;
    if (pickle_item(axes, 0) && (!transpose(shape, rank, axes) || !transpose(strides, rank, axes)))
        return fail_damaged(error, "its order of axes does not fit its shape");
    Storage storage = {.bytes = data, .strides = strides};
    array->dtype = read_dtype(load, pickle_item(fields, buffered ? 1 : 2), &storage.big_endian);
    return array_set_shape(array, arena, shape, rank, error) &&
           (stored_attach(array, arena, storage, "its data is shorter than its shape needs") ||
            fail_damaged(error, "%s", array->absence));
}

bool numpy_add_scalar(Text *text, MetaKind *kind, Load *load, const Pickle *pickle,
                      const Pickled *value) {
    const Pickled *data = pickle_argument(value, 1);
    if (!is_made_by(value, "scalar") || !data ||
        (data->kind != PICKLE_BYTES && data->kind != PICKLE_TEXT) ||
        data->length > 2 * REPR_LARGEST)
        return false;
    Arena scratch = {0};
    Error ignored;
    Storage storage = {.bytes = pickle_payload(pickle, data, &scratch, &ignored)};
    Array array = {.dtype = read_dtype(load, pickle_argument(value, 0), &storage.big_endian),
                   .count = 1};
    void *decoded = arena_alloc(&scratch, 1, REPR_LARGEST);
    bool ok = storage.bytes && stored_attach(&array, &scratch, storage, "") && array.reader &&
              array_read_run(&array, 0, 1, decoded, &ignored);
    if (ok)
        *kind = strings_add_value(text, array.dtype->repr, decoded);
    arena_free(&scratch);
    return ok;
}

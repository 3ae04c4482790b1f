/* SparseTensorProto, shown as the dense tensor that it stands for. */
#include "base/number.h"
#include "formats/onnx/reading.h"

typedef struct {
    int64_t position; /* row-major, in the dense tensor */
    char value[REPR_LARGEST];
} Entry;

typedef struct {
    Reader reader;
    Array values, indices;
    const char *file;
    _Atomic(Entry *) entries; /* by position; made on the first read */
} Sparse;

static int by_position(const void *a, const void *b) {
    return COMPARE(((const Entry *)a)->position, ((const Entry *)b)->position);
}

/* An index is a position, or a coordinate on each axis. NONE if it is outside. */
static int64_t position_of(const Array *array, const Sparse *sparse, const int64_t *index) {
    if (sparse->indices.rank == 1)
        return *index >= 0 && *index < array->count ? *index : NONE;
    for (int axis = 0; axis < array->rank; axis++)
        if (index[axis] < 0 || index[axis] >= array->shape[axis])
            return NONE;
    return array_ravel(array, index);
}

static bool read_entries(const Array *array, const Sparse *sparse, Entry *entries, Error *error) {
    int64_t count = sparse->values.count, width = sparse->indices.count / count;
    size_t size = repr_size(array->dtype->repr);
    int64_t *indices = mem_array(int64_t, sparse->indices.count);
    char *values = mem_zeroed(count, size);
    bool ok = array_read_run(&sparse->indices, 0, sparse->indices.count, indices, error) &&
              array_read_run(&sparse->values, 0, count, values, error);
    for (int64_t i = 0; ok && i < count; i++) {
        memcpy(entries[i].value, values + i * size, size);
        entries[i].position = position_of(array, sparse, indices + i * width);
        if (entries[i].position == NONE)
            ok = fail(error, "%s: a sparse tensor has an index outside its shape", sparse->file);
    }
    free(indices);
    free(values);
    qsort(entries, count, sizeof *entries, by_position);
    for (int64_t i = 1; ok && i < count; i++)
        if (entries[i].position == entries[i - 1].position)
            ok = fail(error, "%s: a sparse tensor has the same index twice", sparse->file);
    return ok;
}

static bool prepare(const Array *array, Sparse *sparse, Error *error) {
    if (sparse->entries || !sparse->values.count)
        return true;
    Entry *fresh = mem_array(Entry, sparse->values.count), *none = NULL;
    bool ok = read_entries(array, sparse, fresh, error);
    if (!ok || !atomic_compare_exchange_strong(&sparse->entries, &none, fresh))
        free(fresh);
    return ok;
}

static int64_t first_from(const Entry *entries, int64_t count, int64_t position) {
    int64_t low = 0;
    while (low < count) {
        int64_t middle = low + (count - low) / 2;
        if (entries[middle].position < position)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Where the element at `position` comes in the window, or NONE. */
static int64_t place_in_window(const Array *array, const Window *window, int64_t position) {
    int64_t index[LIMIT_RANK], place = 0;
    array_unravel(array, position, index);
    for (int axis = 0; axis < array->rank; axis++) {
        Range range = window->axes[axis];
        int64_t distance = index[axis] - range.start, step = range.count > 1 ? range.step : 1;
        if (distance % step || distance / step < 0 || distance / step >= range.count)
            return NONE;
        place = place * range.count + distance / step;
    }
    return place;
}

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    Sparse *sparse = (Sparse *)array->reader;
    if (!prepare(array, sparse, error))
        return false;
    size_t size = repr_size(array->dtype->repr);
    int64_t count = window_count(window, array->rank), first = 0, last = 0;
    memset(out, 0, count * size);
    for (int64_t i = 0; array->dtype->repr == REPR_TEXT && i < count; i++)
        ((const char **)out)[i] = "";
    for (int axis = 0; axis < array->rank; axis++) {
        Range range = window->axes[axis];
        int64_t end = range.start + (range.count - 1) * range.step;
        first = first * array->shape[axis] + MIN(range.start, end);
        last = last * array->shape[axis] + MAX(range.start, end);
    }
    const Entry *entries = sparse->entries;
    for (int64_t i = first_from(entries, sparse->values.count, first);
         i < sparse->values.count && entries[i].position <= last; i++) {
        int64_t place = place_in_window(array, window, entries[i].position);
        if (place != NONE)
            memcpy((char *)out + place * size, entries[i].value, size);
    }
    return true;
}

static void free_sparse(void *sparse) {
    free(((Sparse *)sparse)->entries);
}

static bool attach(Reading *reading, Array *array, const Array *values, const Array *indices,
                   Error *error) {
    static const ReaderOps ops = {.window = read_window};
    if (values->absence || indices->absence) {
        array->absence = values->absence ? values->absence : indices->absence;
        return true;
    }
    bool fits = indices->dtype && indices->dtype->repr == REPR_I64 &&
                (indices->rank == 1 || (indices->rank == 2 && indices->shape[1] == array->rank)) &&
                indices->shape[0] == values->count && indices->count;
    if (values->rank != 1 || (values->count && !fits))
        return fail(error, "its indices do not fit its values and shape");
    if (!values->reader)
        return true;
    Sparse *sparse = arena_new(reading->arena, Sparse);
    sparse->reader.ops = &ops;
    sparse->values = *values;
    sparse->indices = *indices;
    sparse->file = reading->load->bytes->name;
    arena_defer(reading->arena, free_sparse, sparse);
    array->reader = &sparse->reader;
    return true;
}

TensorProto onnx_read_sparse(Reading *reading, Field message, const char *owner) {
    TensorProto values = {.array.rank = NONE, .file = reading->load->file}, indices = values;
    Numbers shape = {0};
    for (Field field; wire_next(reading->wire, &message.span, &field);)
        if (field.tag == TAG(1, BYTES))
            values = onnx_read_tensor(reading, field, owner);
        else if (field.tag == TAG(2, BYTES))
            indices = onnx_read_tensor(reading, field, owner);
        else if (field.tag == TAG(3, VARINT) || field.tag == TAG(3, BYTES))
            for (uint64_t size; wire_next_number(reading->wire, &field, WIRE_VARINT, &size);)
                vec_push(&shape, (int64_t)size);
    TensorProto dense = {.name = values.name,
                         .array = {.dtype = values.array.dtype, .rank = NONE},
                         .bytes = capped_add(values.bytes, indices.bytes),
                         .file = values.file,
                         .note = arena_printf(reading->arena, "sparse: %s stored",
                                              number_counted(values.array.count, "value").text)};
    Error error;
    if (message.cut) {
        dense.array.absence = ABSENT_CUT;
    } else if (!array_set_shape(&dense.array, reading->arena, shape.items, shape.count, &error) ||
               !attach(reading, &dense.array, &values.array, &indices.array, &error)) {
        dense.array.absence = arena_string(reading->arena, error.text);
        onnx_problem(reading, "sparse tensor '%.200s': %s",
                     owner ? owner : wire_text(reading->wire, dense.name), error.text);
    }
    vec_free(&shape);
    return dense;
}

/* A dataset as an array. */
#include "formats/hdf5/file.h"
#include "formats/hdf5/layout.h"
#include "tensor/ml_dtypes.h"
#include "tensor/stored.h"

typedef struct {
    Hdf5 *file;
    Hdf5Object *object;
    Elements elements;
    Traits *traits;
} Dataset;

/* Empty if the dataset has no such message. */
static bool find_body(const Dataset *dataset, MessageType type, Fields *body, Error *error) {
    const Message *message = h5_object_message(dataset->object, type);
    *body = (Fields){0};
    return !message || h5_message_body(dataset->file, message, body, error);
}

static const DType *undecoded_dtype(Hdf5 *file, const char *name) {
    int known = map_get(&file->dtypes_by_name, name);
    if (known != NONE)
        return file->dtypes.items[known];
    DType *dtype = arena_new(file->lasting, DType);
    *dtype = (DType){.name = arena_string(file->lasting, name), .block_elements = 1};
    *map_at(&file->dtypes_by_name, dtype->name) = file->dtypes.count;
    vec_push(&file->dtypes, dtype);
    return dtype;
}

/* h5py writes the types that NumPy lacks as opaque, and Keras names them in an attribute. */
static const DType *find_dtype(const Dataset *dataset) {
    const Datatype *type = &dataset->elements.type;
    if (type->dtype)
        return type->dtype;
    if (type->form == FORM_OPAQUE) {
        const Meta *attributes = hdf5_attributes(dataset->file, dataset->object, &(Error){0});
        const char *name = meta_text(attributes, "dtype");
        const DType *named = name ? ml_dtype_named(name) : NULL;
        if (named && named->block_elements == 1 && named->block_bytes == type->size)
            return named;
    }
    return undecoded_dtype(dataset->file, type->name);
}

/* One little-endian element. */
static bool find_fill(const Dataset *dataset, uint8_t *fill, Error *error) {
    bool is_old = !h5_object_message(dataset->object, MESSAGE_FILL);
    Fields body;
    if (!find_body(dataset, is_old ? MESSAGE_OLD_FILL : MESSAGE_FILL, &body, error))
        return false;
    Fields value = h5_fill_parse(body, is_old);
    const DType *dtype = dataset->traits->array.dtype;
    memset(fill, 0, REPR_LARGEST);
    if (!value.left)
        return true;
    size_t size = (size_t)dtype->block_bytes;
    if (value.left % dtype->block_bytes)
        return fail_damaged(error, "its fill value is damaged");
    if (memcmp(value.at, value.at + size, (size_t)value.left - size) != 0)
        return fail(error, "its fill value is an array, which is not read");
    memcpy(fill, value.at, size);
    if (dataset->elements.type.is_big_endian)
        dtype_swap(dtype, fill, 1);
    return true;
}

static Bytes *copy_bytes(const Dataset *dataset, const void *data, int64_t size) {
    Hdf5 *file = dataset->file;
    return bytes_in_memory(file->lasting, file->input.units.bytes->name,
                           arena_copy(file->lasting, data, (size_t)size, 1), size);
}

static bool attach_fill(const Dataset *dataset, Error *error) {
    static const int64_t no_strides[LIMIT_RANK];
    uint8_t fill[REPR_LARGEST];
    if (!find_fill(dataset, fill, error))
        return false;
    Storage storage = {copy_bytes(dataset, fill, sizeof fill), .strides = no_strides};
    dataset->traits->note = "never written: these are its fill value";
    return stored_attach(&dataset->traits->array, dataset->file->lasting, storage, NULL);
}

static bool attach_chunks(const Dataset *dataset, const ChunkLayout *layout, Error *error) {
    Hdf5 *file = dataset->file;
    Pipeline pipeline = {0};
    uint8_t fill[REPR_LARGEST];
    Fields filters;
    if (!find_body(dataset, MESSAGE_FILTERS, &filters, error) ||
        (filters.left && !h5_filters_parse(&pipeline, filters, error)) ||
        !find_fill(dataset, fill, error))
        return false;
    if (!file->chunk_finder)
        file->chunk_finder = chunk_finder_new(file->lasting, file->input.units);
    return h5_chunks_attach(file->chunk_finder, &dataset->traits->array, &dataset->elements, layout,
                            &pipeline, fill, error);
}

static bool attach_in_place(const Dataset *dataset, const Hdf5Layout *layout, Error *error) {
    Hdf5 *file = dataset->file;
    Traits *traits = dataset->traits;
    Storage storage = {file->input.units.bytes, layout->address,
                       .big_endian = dataset->elements.type.is_big_endian};
    bool is_compact = layout->class == LAYOUT_COMPACT;
    if ((is_compact ? layout->compact.left : layout->size) < traits->bytes)
        return fail_damaged(error, "it is shorter than its shape");
    if (is_compact) {
        if (!h5_spend(&file->input, traits->bytes, error))
            return false;
        storage.bytes = copy_bytes(dataset, layout->compact.at, traits->bytes);
    }
    if (!stored_attach(&traits->array, file->lasting, storage, ABSENT_CUT))
        file->cut_tensors++;
    return true;
}

/* The error says why its values are absent. */
static bool attach_reader(const Dataset *dataset, Error *error) {
    Fields body;
    Hdf5Layout layout;
    if (!find_body(dataset, MESSAGE_LAYOUT, &body, error) ||
        !h5_layout_parse(&layout, body, &dataset->elements, &dataset->file->input.units, error))
        return false;
    if (layout.class == LAYOUT_VIRTUAL)
        return fail(error, "it is virtual, and the datasets that it is made of are not followed");
    if (h5_object_message(dataset->object, MESSAGE_EXTERNAL_FILES))
        return fail(error, "its values are in external files, which are not followed");
    if (layout.class == LAYOUT_CHUNKED && layout.chunks.address != NONE)
        return attach_chunks(dataset, &layout.chunks, error);
    if (layout.class == LAYOUT_CHUNKED || layout.address == NONE)
        return attach_fill(dataset, error);
    return attach_in_place(dataset, &layout, error);
}

static void add_values(const Dataset *dataset) {
    Hdf5 *file = dataset->file;
    Array *array = &dataset->traits->array;
    Error why;
    if (!array->count) {
        stored_attach(array, file->lasting, (Storage){.bytes = file->input.units.bytes}, NULL);
    } else if (!attach_reader(dataset, &why)) {
        array->absence = map_intern(&file->absences, file->lasting, why.text, strlen(why.text));
        if (why.kind == ERROR_DAMAGED)
            file->damaged_tensors++;
    }
}

bool hdf5_describe(Hdf5 *file, Hdf5Object *object, Traits *traits, Error *error) {
    Dataset dataset = {file, object, .traits = traits};
    const Elements *elements = &dataset.elements;
    Array *array = &traits->array;
    Fields datatype;
    Fields dataspace;
    *traits = (Traits){0};
    if (object->kind != HDF5_DATASET)
        return fail_damaged(error, "it is not a dataset");
    if (!h5_spend(&file->input, object->message_count, error) ||
        !find_body(&dataset, MESSAGE_DATATYPE, &datatype, error) ||
        !find_body(&dataset, MESSAGE_DATASPACE, &dataspace, error) ||
        !h5_elements_parse(&dataset.elements, datatype, dataspace, &file->input.units, error) ||
        !array_set_shape(array, file->lasting, elements->shape, elements->rank, error))
        return false;
    array->dtype = find_dtype(&dataset);
    traits->bytes = capped_mul(array->count, elements->type.size);
    if (elements->is_null)
        traits->note = "it has no shape and no values";
    if (array->dtype->decode)
        add_values(&dataset);
    return true;
}

Tensor *hdf5_add_tensor(Hdf5 *file, Load *load, Hdf5Object *dataset, const char *path,
                        Error *error) {
    Traits traits;
    if (!hdf5_describe(file, dataset, &traits, error))
        return NULL;
    Tensor *tensor = load_add_tensor(load, path, error);
    if (!tensor)
        return NULL;
    tensor_describe(tensor, &traits);
    tensor->tied_to = dataset->tensor;
    if (dataset->tensor == NONE)
        dataset->tensor = model_tensor_count(load->model) - 1;
    return tensor;
}

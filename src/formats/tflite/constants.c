/* The tensors that have values before the model runs. */
#include "base/number.h"
#include "formats/tflite/reading.h"
#include "tensor/stored.h"

enum { NO_CONSTANT = -2 };

FlatTable tflite_tensor(Reading *reading, int subgraph, int64_t index) {
    Flat *flat = reading->flat;
    FlatTable table = flat_table_at(flat, reading->subgraphs, subgraph);
    FlatList tensors = flat_list(flat, table, SUBGRAPH_TENSORS, 0);
    if (index < 0 || index >= tensors.count)
        tflite_damaged(reading, "subgraph %d names tensor %lld, but has %lld", subgraph,
                       (long long)index, (long long)tensors.count);
    return flat_table_at(flat, tensors, index);
}

const char *tflite_tensor_name(Reading *reading, FlatTable tensor, int64_t index) {
    const char *name = flat_string(reading->flat, tensor, TENSOR_NAME, reading->arena);
    return *name ? name : arena_printf(reading->arena, "tensor_%lld", (long long)index);
}

const DType *tflite_tensor_dtype(Reading *reading, FlatTable tensor) {
    return tflite_dtype(reading, flat_int(reading->flat, tensor, TENSOR_TYPE, 1, 0));
}

FlatList tflite_tensor_sizes(Flat *flat, FlatTable tensor) {
    FlatList sizes = flat_list(flat, tensor, TENSOR_SIGNATURE, 4);
    return sizes.count ? sizes : flat_list(flat, tensor, TENSOR_SHAPE, 4);
}

Array tflite_list_array(Reading *reading, FlatList list, const DType *dtype) {
    Array array = {.dtype = dtype};
    array_set_shape(&array, reading->arena, &list.count, 1, &(Error){0});
    stored_attach(&array, reading->arena, (Storage){reading->flat->bytes, .offset = list.at},
                  ABSENT_CUT);
    return array;
}

static bool read_shape(Reading *reading, FlatTable table, Array *array, Error *error) {
    FlatList listed = flat_list(reading->flat, table, TENSOR_SHAPE, 4);
    int64_t shape[LIMIT_RANK];
    for (int axis = 0; axis < MIN(listed.count, LIMIT_RANK); axis++)
        shape[axis] = flat_int_at(reading->flat, listed, axis, 4);
    return array_set_shape(array, reading->arena, shape, listed.count, error);
}

/* Their number, the start of each and the end of the last, and then the bytes. */
static bool attach_strings(Reading *reading, Extent extent, Array *array, Error *error) {
    Flat *flat = reading->flat;
    FlatList numbers = {extent.at, extent.size / 4};
    if (extent.bytes != flat->bytes)
        return fail(error, "strings in another file are not read");
    if (array->count > numbers.count - 2 || flat_int_at(flat, numbers, 0, 4) != array->count)
        return fail(error, "it does not have the %s of its shape",
                    number_counted(array->count, "string").text);
    bytes_expect(flat->bytes, extent.at, extent.size);
    Messages strings = {0};
    bool ok = true;
    for (int64_t i = 0; ok && i < array->count && !flat->failed; i++) {
        int64_t start = flat_int_at(flat, numbers, i + 1, 4);
        int64_t end = flat_int_at(flat, numbers, i + 2, 4);
        ok = (start >= 0 && start <= end && end <= extent.size) ||
             fail(error, "one of its strings lies outside its buffer");
        if (ok)
            vec_push(&strings,
                     flat_text(flat, (FlatList){extent.at + start, end - start}, reading->arena));
    }
    if (ok && !flat->failed)
        stored_attach_decoded(array, reading->arena, arena_copy_vec(reading->arena, &strings));
    vec_free(&strings);
    return ok;
}

static void note_cut(Reading *reading, Extent extent, const char *name, Array *array) {
    array->absence = ABSENT_CUT;
    if (extent.bytes != reading->flat->bytes) {
        tflite_problem(reading, "'%.200s' lies past the end of %s", name, extent.bytes->name);
        return;
    }
    reading->cut_tensors++;
    reading->needed = MAX(reading->needed, capped_add(extent.at, extent.size));
}

static bool attach_values(Reading *reading, FlatTable table, Extent extent, Traits *traits,
                          Error *error) {
    Array *array = &traits->array;
    FlatTable sparsity = flat_table(reading->flat, table, TENSOR_SPARSITY);
    if (array->dtype == DTYPE(STRING))
        return attach_strings(reading, extent, array, error);
    if (!array->dtype->decode)
        return true;
    if (sparsity.at)
        return tflite_attach_sparse(reading, sparsity, extent, traits, error);
    int64_t needed = dtype_bytes(array->dtype, array->count);
    if (extent.size < needed)
        return fail(error, "its shape needs %s, but its buffer has %s",
                    number_counted(needed, "byte").text, number_grouped(extent.size).text);
    /* The runtime would take 4-bit codes in whole bytes for packed ones too, but nobody means it.
     */
    if (array->dtype->block_elements > 1 && array->count > 64 && extent.size >= array->count)
        return fail(error, "its buffer has a byte for each element, though its dtype packs them");
    traits->bytes = needed;
    stored_attach(array, reading->arena, (Storage){extent.bytes, .offset = extent.at}, ABSENT_CUT);
    return true;
}

static Traits describe(Reading *reading, FlatTable table, Extent extent, const char *name) {
    Traits traits = {.array.rank = NONE, .bytes = extent.size};
    Array *array = &traits.array;
    array->dtype = tflite_tensor_dtype(reading, table);
    Error error;
    bool ok = read_shape(reading, table, array, &error);
    if (ok && !extent.bytes)
        array->absence = extent.absence;
    else if (ok && !bytes_holds(extent.bytes, extent.at, extent.size))
        note_cut(reading, extent, name, array);
    else if (ok)
        ok = attach_values(reading, table, extent, &traits, &error);
    if (!ok) {
        array->absence = arena_string(reading->arena, error.text);
        tflite_problem(reading, "tensor '%.200s': %s", name, error.text);
    }
    return traits;
}

static int add_constant(Reading *reading, int subgraph, int64_t index) {
    Constant constant = {tflite_tensor(reading, subgraph, index), subgraph, .tensor = NONE,
                         .held = NONE};
    if (!tflite_find_values(reading, constant.table, &constant.extent) || reading->flat->failed)
        return NO_CONSTANT;
    constant.name = tflite_tensor_name(reading, constant.table, index);
    constant.traits = describe(reading, constant.table, constant.extent, constant.name);
    vec_push(&reading->constants, constant);
    return reading->constants.count - 1;
}

int tflite_constant(Reading *reading, int subgraph, int64_t index) {
    int *constant = tflite_entry(reading, &reading->constants_by_index, subgraph, index);
    if (*constant == NONE)
        *constant = add_constant(reading, subgraph, index);
    return MAX(*constant, NONE);
}

int tflite_add_tensor(Reading *reading, int module, const char *path, const char *label,
                      const Traits *traits, int file) {
    Model *model = reading->model;
    Flat *flat = reading->flat;
    Tensor *tensor = flat->failed ? NULL : model_add_tensor_in(model, module, path, &flat->error);
    if (!tensor) {
        flat->failed = true;
        return NONE;
    }
    tensor->file = file;
    tensor->kind = KIND_BUFFER;
    tensor->kind_guessed = true;
    tensor_describe(tensor, traits);
    model_alias_tensor(model, model_tensor_count(model) - 1, label);
    return model_tensor_count(model) - 1;
}

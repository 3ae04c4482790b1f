#include "formats/safetensors/safetensors.h"
#include "formats/writing.h"

enum { RUN_ELEMENTS = 1 << 20, ALIGNMENT = 8 };

/* NULL if there is none that loses nothing. */
static const DType *written_type(const DType *dtype) {
    if (dtype->block_elements == 1 && safetensors_type_name(dtype))
        return dtype;
    if (dtype == DTYPE(C32))
        return DTYPE(C64);
    return dtype->repr == REPR_F32 ? DTYPE(F32) : NULL;
}

bool safetensors_check_writable(const Array *array, Error *error) {
    return array_check_readable(array, error) &&
           (written_type(array->dtype) ||
            fail(error, "safetensors has no dtype for %s", array->dtype->name));
}

static cJSON *describe(const Array *array, int64_t *end) {
    const DType *dtype = written_type(array->dtype);
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "dtype", safetensors_type_name(dtype));
    json_add(json, "shape", shape_to_json(array));
    cJSON *offsets = json_add(json, "data_offsets", cJSON_CreateArray());
    cJSON_AddItemToArray(offsets, json_new_int(*end));
    *end = capped_add(*end, dtype_bytes(dtype, array->count));
    cJSON_AddItemToArray(offsets, json_new_int(*end));
    return json;
}

static bool write_header(FILE *file, const Tensor *const *tensors, int count, cJSON *metadata,
                         Error *error) {
    cJSON *header = cJSON_CreateObject();
    json_add(header, "__metadata__", metadata);
    int64_t end = 0;
    for (int i = 0; i < count; i++)
        json_add(header, tensor_path(tensors[i]), describe(tensor_array(tensors[i]), &end));
    Text text = {0};
    json_print(&text, header);
    text_repeat(&text, ' ', (int)(-text.length % ALIGNMENT));
    uint64_t length = text.length;
    bool ok = writing_put(file, &length, sizeof length, error) &&
              writing_put(file, text.data, text.length, error);
    text_free(&text);
    return ok;
}

static bool write_values(FILE *file, const Tensor *tensor, Progress *progress, Error *error) {
    const Array *array = tensor_array(tensor);
    const DType *dtype = written_type(array->dtype);
    char *values = mem_resize(NULL, CLAMP(array->count, 1, RUN_ELEMENTS), repr_size(dtype->repr));
    bool ok = true;
    for (int64_t first = 0; ok && first < array->count; first += RUN_ELEMENTS) {
        int64_t count = MIN(RUN_ELEMENTS, array->count - first);
        ok = array_read_run(array, first, count, values, error) ||
             fail_in(error, "tensor '%s'", tensor_path(tensor));
        if (ok)
            writing_narrow(dtype, values, count);
        ok = ok && writing_put(file, values, dtype_bytes(dtype, count), error) &&
             progress_step(progress, count, error);
    }
    free(values);
    return ok;
}

bool safetensors_write(FILE *file, const Tensor *const *tensors, int count, cJSON *metadata,
                       Progress *progress, Error *error) {
    int64_t elements = 0;
    for (int i = 0; i < count; i++)
        elements = capped_add(elements, tensor_form(tensors[i])->count);
    progress_start(progress, elements);
    bool ok = write_header(file, tensors, count, metadata, error);
    for (int i = 0; ok && i < count; i++)
        ok = write_values(file, tensors[i], progress, error);
    return ok;
}

#include "formats/safetensors/safetensors.h"
#include "tensor/floats.h"

#include <errno.h>
#include <uv.h>

enum { RUN_ELEMENTS = 1 << 20, ALIGNMENT = 8, HALVES = 1 << 16 };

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
            fail(error, "safetensors has no type for %s", array->dtype->name));
}

static bool write_all(FILE *file, const void *data, size_t size, Error *error) {
    return fwrite(data, 1, size, file) == size || fail(error, "%s", uv_strerror(-errno));
}

static cJSON *describe(const Array *array, int64_t *end) {
    const DType *dtype = written_type(array->dtype);
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "dtype", safetensors_type_name(dtype));
    cJSON *shape = json_add(json, "shape", cJSON_CreateArray());
    for (int axis = 0; axis < array->rank; axis++)
        cJSON_AddItemToArray(shape, json_new_int(array->shape[axis]));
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
    bool ok = write_all(file, &length, sizeof length, error) &&
              write_all(file, text.data, text.length, error);
    text_free(&text);
    return ok;
}

/* Every float of 8 bits is told by the upper half of the f32 that it widens to. */
static void narrow_to_f8(const DType *dtype, char *values, int64_t count) {
    uint8_t *codes = mem_array(uint8_t, HALVES);
    for (int code = 0; code <= UINT8_MAX; code++) {
        float number;
        dtype->decode(&(uint8_t){code}, 1, &number);
        codes[float_to_bits(number) >> 16] = code;
    }
    for (int64_t i = 0; i < count; i++)
        values[i] = (char)codes[load_le(values + i * sizeof(float), sizeof(float)) >> 16];
    free(codes);
}

static void narrow_one(const DType *dtype, const char *in, char *out) {
    if (dtype == DTYPE(F16)) {
        uint16_t half = float_to_f16(float_from_bits(load_le(in, sizeof(float))));
        memcpy(out, &half, sizeof half);
    } else if (dtype == DTYPE(BF16)) {
        memmove(out, in + 2, 2);
    } else if (dtype == DTYPE(C64)) {
        double parts[2];
        memcpy(parts, in, sizeof parts);
        memcpy(out, (float[]){(float)parts[0], (float)parts[1]}, 2 * sizeof(float));
    } else {
        memmove(out, in, dtype->block_bytes);
    }
}

/* In place. Nothing is lost: the values were widened. */
static void narrow(const DType *dtype, char *values, int64_t count) {
    size_t wide = repr_size(dtype->repr);
    size_t size = dtype->block_bytes;
    if (dtype->repr == REPR_F32 && size == 1)
        narrow_to_f8(dtype, values, count);
    else if (size < wide)
        for (int64_t i = 0; i < count; i++)
            narrow_one(dtype, values + i * wide, values + i * size);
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
            narrow(dtype, values, count);
        ok = ok && write_all(file, values, dtype_bytes(dtype, count), error) &&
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

#include "report/tensor/values.h"

#include "live/live.h"
#include "report/describe.h"

enum { BRIEF_VALUES = 9, JSON_SLAB = 4096 };

void values_style(Line *line, const char *printed) {
    static const char punctuation[] = "[], ";
    for (const char *at = printed; *at;) {
        size_t length = strspn(at, punctuation);
        Style style = STYLE_DIM;
        if (!length) {
            length = strcspn(at, punctuation);
            bool special = memmem(at, length, "nan", 3) || memmem(at, length, "inf", 3);
            style = special ? STYLE_ERROR : *at == '.' ? STYLE_DIM : STYLE_PLAIN;
        }
        line_append(line, style, at, length);
        at += length;
    }
}

static void add_dtype_and_device(Line *line, const Selection *selection) {
    const char *device = tensor_device(selection->tensor);
    line_add(line, STYLE_DTYPE, dtype_name(selection->array->dtype));
    if (device && !text_equal(device, "cpu"))
        line_addf(line, STYLE_PLAIN, ", %s", device);
    line_add(line, STYLE_DIM, "]");
}

void values_footer(Line *line, const Selection *selection) {
    Text shape = {0};
    array_add_shape(&shape, selection->array);
    line_add(line, STYLE_DIM, "Tensor[");
    line_add(line, STYLE_SHAPE, text_string(&shape));
    line_add(line, STYLE_DIM, ", ");
    add_dtype_and_device(line, selection);
    text_free(&shape);
}

bool values_brief(Line *line, const Selection *selection, Error *error) {
    const Array *array = selection->array;
    bool listed = array->rank <= 1 && array->count >= 1 && array->count <= BRIEF_VALUES;
    double values[2 * BRIEF_VALUES];
    if ((listed || array->rank == NONE) && !array_read_run(array, 0, array->count, values, error))
        return false;
    Text text = {0};
    text_add(&text, listed ? "" : "dims ");
    for (int i = 0; i < (listed ? array->count : array->rank); i++) {
        text_add(&text, i ? ", " : "");
        if (listed)
            repr_add_exact(&text, array->dtype->repr, values, i);
        else
            text_add_int(&text, array->shape[i]);
    }
    line_add(line, STYLE_DIM, "Tensor[");
    line_add(line, listed ? STYLE_PLAIN : STYLE_SHAPE, text_string(&text));
    line_add(line, STYLE_DIM, "; ");
    add_dtype_and_device(line, selection);
    text_free(&text);
    return true;
}

static bool write_nested(JsonWriter *writer, const char *key, const Array *array, int axis,
                         int64_t first, void *slab, Error *error) {
    int64_t size = array->shape[axis];
    bool ok = true;
    bool innermost = axis == array->rank - 1;
    json_begin_array(writer, key);
    for (int64_t i = 0; ok && i < size; i++) {
        if (!innermost)
            ok = write_nested(writer, NULL, array, axis + 1, first * size + i, slab, error);
        else if (i % JSON_SLAB == 0)
            ok = array_read_run(array, first * size + i, MIN(JSON_SLAB, size - i), slab, error);
        if (ok && innermost)
            json_write(writer, NULL, repr_to_json(array->dtype->repr, slab, i % JSON_SLAB));
    }
    json_end(writer);
    return ok;
}

bool values_to_json(JsonWriter *writer, const Selection *selection, Error *error) {
    const Array *array = selection->array;
    if (!array_check_readable(array, error))
        return false;
    void *slab = mem_zeroed(JSON_SLAB, REPR_LARGEST);
    json_begin_object(writer, NULL);
    json_write(writer, "path", json_new_text(tensor_path(selection->tensor)));
    Text alias = {0};
    if (selection->tensor->aliased)
        json_write(writer, "alias", json_new_text(tensor_add_name(&alias, selection->tensor)));
    text_free(&alias);
    json_write(writer, "shape", shape_to_json(array));
    json_write(writer, "dtype", json_new_text(array->dtype->name));
    json_write(writer, "device", json_new_text(tensor_device(selection->tensor)));
    bool ok = array->rank
                  ? !array->count || write_nested(writer, "values", array, 0, 0, slab, error)
                  : array_read_run(array, 0, 1, slab, error);
    if (ok && (!array->rank || !array->count))
        json_write(writer, "values",
                   array->count ? repr_to_json(array->dtype->repr, slab, 0) : cJSON_CreateArray());
    if (live_stamp(selection->tensor).last != NONE)
        json_write(writer, "step", json_new_int(live_stamp(selection->tensor).last));
    json_end(writer);
    free(slab);
    return ok;
}

#include "report/tensor/values.h"

#include "live/live.h"
#include "report/describe.h"
#include "tensor/ahead.h"
#include "tensor/slab.h"

enum { BRIEF_VALUES = 9, JSON_RUN = 1 << 16 };

void values_style(Line *line, const char *printed) {
    static const char punctuation[] = "[], ";
    for (const char *at = printed; *at;) {
        size_t length = strspn(at, punctuation);
        Style style = STYLE_DIM;
        if (!length) {
            length = strcspn(at, punctuation);
            bool special = memmem(at, length, "nan", 3) || memmem(at, length, "inf", 3);
            if (special)
                style = STYLE_ERROR;
            else if (*at != '.')
                style = STYLE_PLAIN;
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
    if ((listed || array->rank == NONE) && !array_fetch_run(array, 0, array->count, values, error))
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

/* An array on its way to JSON, a run of values at a time. */
typedef struct {
    JsonWriter *writer;
    const Array *array;
    int64_t run, written;
    void *values;
    Ahead *ahead;
} Listing;

static bool write_next(Listing *listing, const char *key, Error *error) {
    const Array *array = listing->array;
    int64_t position = listing->written++;
    if (position % listing->run == 0) {
        int64_t count = MIN(listing->run, array->count - position);
        ahead_reach(listing->ahead, position / listing->run);
        if (!array_fetch_run(array, position, count, listing->values, error))
            return false;
    }
    json_write(listing->writer, key,
               repr_to_json(array->dtype->repr, listing->values, position % listing->run));
    return true;
}

static bool write_nested(Listing *listing, const char *key, int axis, Error *error) {
    if (axis == listing->array->rank)
        return write_next(listing, key, error);
    bool ok = true;
    json_begin_array(listing->writer, key);
    for (int64_t i = 0; ok && i < listing->array->shape[axis]; i++)
        ok = write_nested(listing, NULL, axis + 1, error);
    json_end(listing->writer);
    return ok;
}

bool values_to_json(JsonWriter *writer, const Array *array, Error *error) {
    if (!array->count) {
        json_write(writer, "values", cJSON_CreateArray());
        return true;
    }
    size_t size = repr_size(array->dtype->repr);
    int64_t run = MIN(MAX(JSON_RUN, slab_long_run(array, size)), array->count);
    Listing listing = {writer, array, run, 0, mem_zeroed(run, size), ahead_of_runs(array, run)};
    bool ok = write_nested(&listing, "values", 0, error);
    ahead_free(listing.ahead);
    free(listing.values);
    return ok;
}

void values_begin_json(JsonWriter *writer, const Selection *selection) {
    const Array *array = selection->array;
    json_begin_object(writer, NULL);
    json_write(writer, "path", json_new_text(tensor_path(selection->tensor)));
    Text alias = {0};
    if (selection->tensor->aliased)
        json_write(writer, "alias", json_new_text(tensor_add_name(&alias, selection->tensor)));
    text_free(&alias);
    json_write(writer, "shape", shape_to_json(array));
    json_write(writer, "dtype", json_new_text(array->dtype->name));
    json_write(writer, "device", json_new_text(tensor_device(selection->tensor)));
}

void values_end_json(JsonWriter *writer, const Selection *selection) {
    if (live_stamp(selection->tensor).last != NONE)
        json_write(writer, "step", json_new_int(live_stamp(selection->tensor).last));
    json_end(writer);
}

#include "report/describe.h"

#include <math.h>

cJSON *int_or_null(int64_t number) {
    return number == NONE ? cJSON_CreateNull() : json_new_int(number);
}

cJSON *figure_to_json(double number) {
    return isnan(number) ? cJSON_CreateNull() : json_new_real(number, false);
}

cJSON *text_or_null(const char *text) {
    return json_new_text(*text ? text : NULL);
}

cJSON *module_path_to_json(const Model *model, int module) {
    if (module == NONE)
        return cJSON_CreateNull();
    Text path = {0};
    model_add_path(&path, model, ROOT_MODULE, module);
    cJSON *json = json_new_text(text_string(&path));
    text_free(&path);
    return json;
}

cJSON *position_to_json(const Array *array, int64_t position) {
    if (position == NONE)
        return cJSON_CreateNull();
    int64_t index[LIMIT_RANK];
    array_unravel(array, position, index);
    return shape_to_json(&(Array){.shape = index, .rank = array->rank});
}

cJSON *dtype_to_json(const DType *dtype) {
    return json_new_text(dtype ? dtype->name : NULL);
}

cJSON *totals_to_json(const Totals *totals) {
    cJSON *json = cJSON_CreateObject();
    json_add_int(json, "tensors", totals->tensors);
    json_add_int(json, "params", totals->elements);
    json_add(json, "trainable",
             totals->frozen || totals->unfrozen ? json_new_int(totals->trainable)
                                                : cJSON_CreateNull());
    json_add_int(json, "bytes", totals->bytes);
    json_add_int(json, "parameters", totals->by_kind[KIND_PARAMETER]);
    json_add_int(json, "buffers", totals->by_kind[KIND_BUFFER]);
    json_add_int(json, "arrays", totals->by_kind[KIND_ARRAY]);
    if (totals->absent)
        json_add_int(json, "without_data", totals->absent);
    if (totals->undecoded)
        json_add_int(json, "undecoded", totals->undecoded);
    if (totals->unshaped)
        json_add_bool(json, "lower_bound", true);
    return json;
}

void alias_to_json(cJSON *json, const char *key, const Tensor *tensor) {
    if (!tensor->aliased)
        return;
    Text alias = {0};
    json_add_text(json, key, tensor_add_name(&alias, tensor));
    text_free(&alias);
}

cJSON *tensor_to_json_on(const Model *model, const Tensor *tensor, const char *device) {
    const Array *array = tensor_form(tensor);
    Text path = {0};
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "path", tensor_peek_path(tensor, &path));
    alias_to_json(json, "alias", tensor);
    json_add(json, "shape", shape_to_json(array));
    json_add(json, "dtype", dtype_to_json(array->dtype));
    json_add_text(json, "kind", kind_names[tensor->kind]);
    json_add(json, "trainable",
             tensor->trainable ? cJSON_CreateBool(tensor->trainable == TRAINABLE_YES)
                               : cJSON_CreateNull());
    json_add(json, "bytes", int_or_null(tensor_is_sized(tensor) ? tensor_bytes(tensor) : NONE));
    if (tensor->kind_guessed)
        json_add_bool(json, "kind_guessed", true);
    if (tensor->undecoded)
        json_add_bool(json, "undecoded", true);
    if (device)
        json_add_text(json, "device", device);
    if (tensor->tied_to != NONE)
        json_add_text(json, "tied_to",
                      tensor_peek_path(model_tensor(model, tensor->tied_to), &path));
    if (array->absence)
        json_add_text(json, "no_data", array->absence);
    if (tensor_note(tensor))
        json_add_text(json, "note", tensor_note(tensor));
    text_free(&path);
    return json;
}

cJSON *tensor_to_json(const Model *model, const Tensor *tensor) {
    return tensor_to_json_on(model, tensor, tensor_device(tensor));
}

void members_to_json(JsonWriter *writer, cJSON *object) {
    for (const cJSON *member = object->child; member; member = member->next)
        json_write(writer, member->string, cJSON_Duplicate(member, true));
    cJSON_Delete(object);
}

void messages_to_json(JsonWriter *writer, const char *key, const Messages *messages) {
    json_begin_array(writer, key);
    for (int i = 0; i < messages->count; i++)
        json_write(writer, NULL, json_new_text(messages->items[i]));
    json_end(writer);
}

void caveats_to_json(JsonWriter *writer, const Model *model) {
    if (model->problems.count)
        messages_to_json(writer, "problems", &model->problems);
    doubts_to_json(writer, &model->doubts);
}

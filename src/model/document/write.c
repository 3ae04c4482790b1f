#include "model/document/document.h"
#include "model/profile.h"

#include <math.h>

typedef struct {
    JsonWriter *out;
    const Model *model;
    int64_t inline_values;
    int *first_value, *next_value; /* the values of each block, as linked lists */
    int *function_numbers;         /* by block */
    Text path;
    bool ok;
    Error *error;
} Writing;

static void write_block(Writing *writing, const char *key, int block);

static void add_if_known(cJSON *json, const char *key, const char *text) {
    if (text)
        json_add_text(json, key, text);
}

static const char *module_path(Writing *writing, int module) {
    text_clear(&writing->path);
    model_add_path(&writing->path, writing->model, ROOT_MODULE, module);
    return text_string(&writing->path);
}

/* JSON readers hold numbers as doubles, so larger integers travel as strings. */
static cJSON *value_to_json(Repr repr, const void *values, int64_t index) {
    bool is_integer = repr == REPR_I64 || repr == REPR_U64;
    if (!is_integer || fabs(repr_real(repr, values, index)) < 0x1p53)
        return repr_to_json(repr, values, index);
    Text digits = {0};
    repr_add_exact(&digits, repr, values, index);
    cJSON *json = json_new_text(text_string(&digits));
    text_free(&digits);
    return json;
}

static void add_array(Writing *writing, cJSON *json, const Array *array, int64_t inline_values) {
    json_add_text(json, "dtype", array->dtype ? array->dtype->name : NULL);
    json_add(json, "shape", shape_to_json(array));
    Error unreadable;
    if (!writing->ok || array->count > inline_values || !array_check_readable(array, &unreadable))
        return;
    void *values = mem_zeroed(array->count, REPR_LARGEST);
    writing->ok = array_read_run(array, 0, array->count, values, writing->error);
    cJSON *list = writing->ok ? json_add(json, "values", cJSON_CreateArray()) : NULL;
    for (int64_t i = 0; list && i < array->count; i++)
        cJSON_AddItemToArray(list, value_to_json(array->dtype->repr, values, i));
    free(values);
}

static void write_modules(Writing *writing, int index) {
    const Module *module = model_module(writing->model, index);
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "path", module_path(writing, index));
    if (index != ROOT_MODULE && strchr(module->label, '.'))
        json_add_text(json, "label", module->label);
    add_if_known(json, "type", module->type);
    if (module->type_guessed)
        json_add_bool(json, "type_guessed", true);
    add_if_known(json, "config", module->config);
    if (module->profile)
        profile_to_json(json, *module->profile);
    json_write(writing->out, NULL, json);
    for (int i = 0; i < module->child_count; i++)
        write_modules(writing, module->children[i]);
}

/* True when cutting its path at every dot gives its modules and its label. */
static bool is_placed_by_path(const Model *model, const Tensor *tensor) {
    const char *path = tensor_path(tensor);
    const char *start = path + strlen(path) - strlen(tensor->label);
    for (int at = tensor->module; at != ROOT_MODULE; at = model_module(model, at)->parent) {
        const char *label = model_module(model, at)->label;
        size_t length = strlen(label);
        if ((size_t)(start - path) <= length || start[-1] != '.' || strchr(label, '.'))
            return false;
        start -= length + 1;
        if (memcmp(start, label, length) != 0)
            return false;
    }
    return start == path && !strchr(tensor->label, '.');
}

static void add_link(const Writing *writing, cJSON *json, const char *key, int tensor) {
    if (tensor != NONE)
        json_add_text(json, key, tensor_path(model_tensor(writing->model, tensor)));
}

static void write_tensor(Writing *writing, const Tensor *tensor) {
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "path", tensor_path(tensor));
    if (tensor->aliased) {
        json_add_text(json, "alias", tensor_peek_name(tensor, &writing->path));
        json_add_text(json, "module", module_path(writing, tensor->module));
    } else if (!is_placed_by_path(writing->model, tensor)) {
        json_add_text(json, "module", module_path(writing, tensor->module));
        if (!tensor->label_is_path)
            json_add_text(json, "label", tensor->label);
    }
    add_array(writing, json, tensor_array(tensor), writing->inline_values);
    json_add_text(json, "kind", kind_names[tensor->kind]);
    if (tensor->kind_guessed)
        json_add_bool(json, "kind_guessed", true);
    if (tensor->undecoded)
        json_add_bool(json, "undecoded", true);
    if (tensor->trainable)
        json_add_bool(json, "trainable", tensor->trainable == TRAINABLE_YES);
    json_add_int(json, "bytes", tensor_bytes(tensor));
    add_if_known(json, "device", tensor_device(tensor));
    add_if_known(json, "note", tensor_note(tensor));
    add_link(writing, json, "tied_to", tensor->tied_to);
    add_link(writing, json, "piece_of", tensor->piece_of);
    json_write(writing->out, NULL, json);
}

cJSON *document_value_names(const Graph *graph, Indices values) {
    cJSON *names = cJSON_CreateArray();
    for (int i = 0; i < values.count; i++) {
        int value = values.items[i];
        const char *name = value == NONE ? "" : graph->values.items[value].name;
        cJSON_AddItemToArray(names, json_new_text(name));
    }
    return names;
}

static void write_value(Writing *writing, const Value *value) {
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "name", value->name);
    add_if_known(json, "dtype", value->type.dtype ? value->type.dtype->name : NULL);
    cJSON *shape = value->type.rank == NONE ? NULL : json_add(json, "shape", cJSON_CreateArray());
    for (int axis = 0; axis < value->type.rank; axis++) {
        Dim dim = value->type.dims[axis];
        cJSON_AddItemToArray(shape,
                             dim.size >= 0 ? json_new_int(dim.size) : json_new_text(dim.name));
    }
    add_if_known(json, "container", value->type.container);
    add_if_known(json, "device", value->device);
    add_link(writing, json, "tensor", value->tensor);
    json_write(writing->out, NULL, json);
}

static void write_item(Writing *writing, const char *key, const Attribute *attribute, int i) {
    enum { LARGEST_CONSTANT = 4096 };
    static const Repr reprs[] = {[ATTRIBUTE_INT] = REPR_I64,
                                 [ATTRIBUTE_REAL] = REPR_F64,
                                 [ATTRIBUTE_TEXT] = REPR_TEXT,
                                 [ATTRIBUTE_REFERENCE] = REPR_TEXT};
    if (attribute->kind == ATTRIBUTE_BLOCK) {
        write_block(writing, key, attribute->blocks[i]);
    } else if (attribute->kind == ATTRIBUTE_TENSOR) {
        cJSON *json = cJSON_CreateObject();
        add_array(writing, json, &attribute->tensors[i],
                  MAX(writing->inline_values, LARGEST_CONSTANT));
        json_write(writing->out, key, json);
    } else {
        json_write(writing->out, key, value_to_json(reprs[attribute->kind], attribute->ints, i));
    }
}

static void write_attributes(Writing *writing, const Attribute *attributes, int count) {
    static const char *const types[] = {"int", "real", "text", "tensor", "graph", "reference"};
    if (!count)
        return;
    json_begin_object(writing->out, "attributes");
    for (const Attribute *attribute = attributes; attribute < attributes + count; attribute++) {
        json_begin_object(writing->out, attribute->name);
        bool single = attribute->kind == ATTRIBUTE_REAL && attribute->single;
        json_write(writing->out, "type", json_new_text(single ? "float" : types[attribute->kind]));
        if (attribute->is_list)
            json_begin_array(writing->out, "value");
        for (int i = 0; i < attribute->count; i++)
            write_item(writing, attribute->is_list ? NULL : "value", attribute, i);
        if (attribute->is_list)
            json_end(writing->out);
        json_end(writing->out);
    }
    json_end(writing->out);
}

static void write_op(Writing *writing, const Op *op) {
    const char *const texts[][2] = {
        {"name", op->name},     {"type", op->type},    {"domain", op->domain},
        {"device", op->device}, {"source", op->place}, {"module", module_path(writing, op->module)},
    };
    json_begin_object(writing->out, NULL);
    for (int i = 0; i < COUNT_OF(texts); i++)
        if (texts[i][1])
            json_write(writing->out, texts[i][0], json_new_text(texts[i][1]));
    if (op->backward)
        json_write(writing->out, "backward", cJSON_CreateTrue());
    if (op->recomputed)
        json_write(writing->out, "recomputed", cJSON_CreateTrue());
    if (op->micro_batch)
        json_write(writing->out, "micro_batch", json_new_int(op->micro_batch));
    if (op->function != NONE)
        json_write(writing->out, "function", json_new_int(writing->function_numbers[op->function]));
    json_write(writing->out, "inputs", document_value_names(writing->model->graph, op->inputs));
    json_write(writing->out, "outputs", document_value_names(writing->model->graph, op->outputs));
    write_attributes(writing, op->attributes, op->attribute_count);
    json_end(writing->out);
}

static bool is_function(const Graph *graph, int block) {
    return block != MAIN_BLOCK && graph->blocks.items[block].parent == NONE;
}

static void write_block(Writing *writing, const char *key, int index) {
    const Graph *graph = writing->model->graph;
    const Block *block = &graph->blocks.items[index];
    json_begin_object(writing->out, key);
    json_write(writing->out, "name", json_new_text(block->name));
    if (index == MAIN_BLOCK && graph->origin != ORIGIN_FILE)
        json_write(writing->out, "origin", json_new_text(graph_origin_names[graph->origin]));
    if (index == MAIN_BLOCK && graph->provenance)
        json_write(writing->out, "provenance", json_new_text(graph->provenance));
    if (block->opset)
        json_write(writing->out, "opset", json_new_int(block->opset));
    json_write(writing->out, "inputs", document_value_names(graph, block->inputs));
    json_write(writing->out, "outputs", document_value_names(graph, block->outputs));
    write_attributes(writing, block->attributes, block->attribute_count);
    json_begin_array(writing->out, "values");
    for (int i = writing->first_value[index]; i != NONE; i = writing->next_value[i])
        if (graph->values.items[i].role != VALUE_DANGLING)
            write_value(writing, &graph->values.items[i]);
    json_end(writing->out);
    json_begin_array(writing->out, "ops");
    for (int i = 0; i < block->ops.count; i++)
        write_op(writing, &graph->ops.items[block->ops.items[i]]);
    json_end(writing->out);
    if (index == MAIN_BLOCK) {
        json_begin_array(writing->out, "functions");
        for (int i = 0; i < graph->blocks.count; i++)
            if (is_function(graph, i))
                write_block(writing, NULL, i);
        json_end(writing->out);
    }
    json_end(writing->out);
}

static void write_graph(Writing *writing, const Graph *graph) {
    Arena scratch = {0};
    writing->first_value = arena_array(&scratch, int, graph->blocks.count);
    writing->function_numbers = arena_array(&scratch, int, graph->blocks.count);
    writing->next_value = arena_array(&scratch, int, graph->values.count);
    int functions = 0;
    for (int i = 0; i < graph->blocks.count; i++) {
        writing->first_value[i] = NONE;
        writing->function_numbers[i] = NONE;
        if (is_function(graph, i))
            writing->function_numbers[i] = functions++;
    }
    for (int i = graph->values.count - 1; i >= 0; i--) {
        writing->next_value[i] = writing->first_value[graph->values.items[i].block];
        writing->first_value[graph->values.items[i].block] = i;
    }
    write_block(writing, "graph", MAIN_BLOCK);
    arena_free(&scratch);
}

static cJSON *devices_to_json(const Model *model) {
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < model->devices.count; i++) {
        const Device *device = &model->devices.items[i];
        cJSON *json = cJSON_CreateObject();
        json_add_text(json, "name", device->name);
        if (device->used != NONE)
            json_add_int(json, "used", device->used);
        if (device->capacity != NONE)
            json_add_int(json, "capacity", device->capacity);
        cJSON_AddItemToArray(list, json);
    }
    return list;
}

bool document_write(JsonWriter *writer, const Model *model, int64_t inline_values, Error *error) {
    cJSON *metadata = meta_to_json(&model->metadata, error);
    if (!metadata)
        return false;
    Writing writing = {
        .out = writer, .model = model, .inline_values = inline_values, .ok = true, .error = error};
    json_begin_object(writer, NULL);
    json_write(writer, "tenscope", json_new_int(DOCUMENT_VERSION));
    json_write(writer, "name", json_new_text(model_module(model, ROOT_MODULE)->label));
    json_begin_array(writer, "modules");
    write_modules(&writing, ROOT_MODULE);
    json_end(writer);
    json_begin_array(writer, "tensors");
    for (int i = 0; i < model_tensor_count(model); i++)
        write_tensor(&writing, model_tensor(model, model->order[i]));
    json_end(writer);
    if (model->graph)
        write_graph(&writing, model->graph);
    json_write(writer, "devices", devices_to_json(model));
    json_write(writer, "metadata", metadata);
    if (model->notes.count)
        json_write(writer, "notes",
                   cJSON_CreateStringArray(model->notes.items, model->notes.count));
    doubts_to_json(writer, &model->doubts);
    json_end(writer);
    text_free(&writing.path);
    return writing.ok;
}

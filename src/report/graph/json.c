#include "report/graph/json.h"

#include "analysis/shapes/cost.h"
#include "model/document/document.h"
#include "model/profile.h"
#include "report/describe.h"

enum { MOST_INLINE_VALUES = 64 };

typedef struct {
    JsonWriter *writer;
    const Subject *subject;
    const Graph *graph;
    int *first_value, *next_value; /* the values of each block, as linked lists */

} Writing;

cJSON *dims_to_json(const ValueType *type) {
    if (type->rank == NONE)
        return cJSON_CreateNull();
    cJSON *list = cJSON_CreateArray();
    for (int axis = 0; axis < type->rank; axis++) {
        Dim dim = type->dims[axis];
        cJSON_AddItemToArray(list,
                             dim.size >= 0 ? json_new_int(dim.size) : json_new_text(dim.name));
    }
    return list;
}

static cJSON *array_to_json(const Array *array) {
    cJSON *object = cJSON_CreateObject();
    json_add(object, "dtype", dtype_to_json(array->dtype));
    json_add(object, "shape", shape_to_json(array));
    double values[MOST_INLINE_VALUES][REPR_LARGEST / sizeof(double)];
    Error error;
    if (array->count > MOST_INLINE_VALUES || !array_check_readable(array, &error) ||
        !array_read_run(array, 0, array->count, values, &error))
        return object;
    cJSON *list = json_add(object, "values", cJSON_CreateArray());
    for (int i = 0; i < array->count; i++)
        cJSON_AddItemToArray(list, repr_to_json(array->dtype->repr, values, i));
    return object;
}

static cJSON *item_to_json(const Attribute *attribute, int i) {
    switch (attribute->kind) {
    case ATTRIBUTE_INT:
        return json_new_int(attribute->ints[i]);
    case ATTRIBUTE_REAL:
        return json_new_real(attribute->reals[i], attribute->single);
    case ATTRIBUTE_TENSOR:
        return array_to_json(&attribute->tensors[i]);
    case ATTRIBUTE_REFERENCE: {
        cJSON *object = cJSON_CreateObject();
        json_add_text(object, "reference", attribute->texts[i]);
        return object;
    }
    default:
        return json_new_text(attribute->texts[i]);
    }
}

static cJSON *attributes_to_json(const Attribute *attributes, int count) {
    cJSON *object = cJSON_CreateObject();
    for (const Attribute *attribute = attributes; count--; attribute++) {
        if (attribute->kind == ATTRIBUTE_BLOCK)
            continue;
        cJSON *item = attribute->is_list ? cJSON_CreateArray() : item_to_json(attribute, 0);
        for (int i = 0; attribute->is_list && i < attribute->count; i++)
            cJSON_AddItemToArray(item, item_to_json(attribute, i));
        json_add(object, attribute->name, item);
    }
    return object;
}

static void add_cost(cJSON *object, const Cost *cost) {
    json_add(object, "flops",
             cost->flops < 0x1p63 ? json_new_int((int64_t)cost->flops)
                                  : json_new_real(cost->flops, false));
    if (cost->flops_lower_bound)
        json_add_bool(object, "flops_lower_bound", true);
    json_add_int(object, "bytes", cost->bytes);
    if (cost->bytes_lower_bound)
        json_add_bool(object, "bytes_lower_bound", true);
}

static void add_waits(cJSON *totals, const Subject *subject) {
    Messages names = {0};
    if (subject->shapes)
        shapes_awaited(subject->shapes, &subject->costs->modules[ROOT_MODULE], &names);
    if (names.count) {
        cJSON *list = cJSON_CreateArray();
        for (int i = 0; i < names.count; i++)
            cJSON_AddItemToArray(list, json_new_text(names.items[i]));
        json_add(totals, "waits_for", list);
    }
    vec_free(&names);
}

static cJSON *op_to_json(Writing *writing, int index) {
    const Op *op = &writing->graph->ops.items[index];
    cJSON *object = cJSON_CreateObject();
    json_add_text(object, "name", op->name);
    json_add_text(object, "type", op->type);
    if (op->domain)
        json_add_text(object, "domain", op->domain);
    json_add(object, "inputs", document_value_names(writing->graph, op->inputs));
    json_add(object, "outputs", document_value_names(writing->graph, op->outputs));
    if (op->captures.count)
        json_add(object, "captures", document_value_names(writing->graph, op->captures));
    json_add(object, "module", module_path_to_json(writing->subject->model, op->module));
    json_add_text(object, "device", op->device);
    json_add(object, "attributes", attributes_to_json(op->attributes, op->attribute_count));
    if (op->backward)
        json_add_bool(object, "backward", true);
    if (op->recomputed)
        json_add_bool(object, "recomputed", true);
    if (op->micro_batch)
        json_add_int(object, "micro_batch", op->micro_batch);
    if (op->place)
        json_add_text(object, "place", op->place);
    if (op->function != NONE)
        json_add_int(object, "function", op->function);
    if (writing->subject->costs)
        add_cost(object, &writing->subject->costs->ops[index]);
    return object;
}

static cJSON *value_to_json(const Writing *writing, int index) {
    static const char *const roles[] = {"dangling", "input", "weight", "detached", "result"};
    const Value *value = &writing->graph->values.items[index];
    const ValueType *type = shapes_type(writing->subject->shapes, writing->graph, index);
    cJSON *object = cJSON_CreateObject();
    json_add_text(object, "name", value->name);
    json_add(object, "dtype", dtype_to_json(type->dtype));
    json_add(object, "shape", dims_to_json(type));
    if (type->container)
        json_add_text(object, "container", type->container);
    json_add_text(object, "role", roles[value->role]);
    if (value->device)
        json_add_text(object, "device", value->device);
    if (value->tensor != NONE)
        json_add_text(object, "tensor",
                      tensor_path(model_tensor(writing->subject->model, value->tensor)));
    return object;
}

static void write_block(Writing *writing, int index);

/* Subgraphs can be large, so an op that has any is written key by key. */
static void write_op(Writing *writing, int index) {
    const Op *op = &writing->graph->ops.items[index];
    JsonWriter *writer = writing->writer;
    cJSON *object = op_to_json(writing, index);
    if (op_subgraph(op, 0, NULL) == NONE) {
        json_write(writer, NULL, object);
        return;
    }
    json_begin_object(writer, NULL);
    members_to_json(writer, object);
    json_begin_array(writer, "subgraphs");
    const char *attribute;
    for (int k = 0, block; (block = op_subgraph(op, k, &attribute)) != NONE; k++) {
        json_begin_object(writer, NULL);
        json_write(writer, "attribute", json_new_text(attribute));
        write_block(writing, block);
        json_end(writer);
    }
    json_end(writer);
    json_end(writer);
}

/* Recurses on the nesting of subgraphs, which has a limit. */
static void write_block(Writing *writing, int index) {
    const Block *block = &writing->graph->blocks.items[index];
    JsonWriter *writer = writing->writer;
    json_write(writer, "name", json_new_text(block->name));
    json_write(writer, "inputs", document_value_names(writing->graph, block->inputs));
    json_write(writer, "outputs", document_value_names(writing->graph, block->outputs));
    json_begin_array(writer, "ops");
    for (int i = 0; i < block->ops.count; i++)
        write_op(writing, block->ops.items[i]);
    json_end(writer);
    json_begin_array(writer, "values");
    for (int value = writing->first_value[index]; value != NONE; value = writing->next_value[value])
        json_write(writer, NULL, value_to_json(writing, value));
    json_end(writer);
}

static void write_functions(Writing *writing) {
    JsonWriter *writer = writing->writer;
    json_begin_array(writer, "functions");
    for (int i = MAIN_BLOCK + 1; i < writing->graph->blocks.count; i++) {
        const Block *block = &writing->graph->blocks.items[i];
        if (block->parent != NONE)
            continue;
        json_begin_object(writer, NULL);
        json_write(writer, "id", json_new_int(i));
        json_write(writer, "attributes",
                   attributes_to_json(block->attributes, block->attribute_count));
        write_block(writing, i);
        json_end(writer);
    }
    json_end(writer);
}

static void write_profile(Writing *writing) {
    const Model *model = writing->subject->model;
    json_begin_array(writing->writer, "profile");
    for (int i = 0; i < model_module_count(model); i++) {
        cJSON *json = cJSON_CreateObject();
        json_add(json, "module", module_path_to_json(model, i));
        profile_to_json(json, profile_of(model, i));
        json_write(writing->writer, NULL, json);
    }
    json_end(writing->writer);
}

void graph_to_json(JsonWriter *writer, const Subject *subject) {
    const Graph *graph = subject->model->graph;
    Writing writing = {.writer = writer,
                       .subject = subject,
                       .graph = graph,
                       .first_value = mem_array(int, graph->blocks.count),
                       .next_value = mem_array(int, graph->values.count)};
    for (int i = 0; i < graph->blocks.count; i++)
        writing.first_value[i] = NONE;
    for (int i = graph->values.count - 1; i >= 0; i--) {
        writing.next_value[i] = writing.first_value[graph->values.items[i].block];
        writing.first_value[graph->values.items[i].block] = i;
    }
    json_begin_object(writer, NULL);
    json_write(writer, "origin", json_new_text(graph_origin_names[graph->origin]));
    if (graph->provenance)
        json_write(writer, "provenance", json_new_text(graph->provenance));
    int64_t opset = graph->blocks.items[MAIN_BLOCK].opset;
    if (opset)
        json_write(writer, "opset", json_new_int(opset));
    write_block(&writing, MAIN_BLOCK);
    write_functions(&writing);
    if (subject->costs) {
        cJSON *totals = cJSON_CreateObject();
        add_cost(totals, &subject->costs->modules[ROOT_MODULE]);
        add_waits(totals, subject);
        json_write(writer, "totals", totals);
    }
    if (model_is_profiled(subject->model))
        write_profile(&writing);
    caveats_to_json(writer, subject->model);
    json_end(writer);
    free(writing.first_value);
    free(writing.next_value);
}

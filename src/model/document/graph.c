/* Reads the graph of a model document. */
#include "base/number.h"
#include "model/document/document.h"

typedef struct {
    Model *model;
    int function_count; /* their blocks follow the main one */
    Error *error;
} Reading;

static bool read_block(Reading *reading, const cJSON *json, int block);

static const cJSON *first_of(const cJSON *json, const char *key) {
    const cJSON *list = json_get(json, key);
    return cJSON_IsArray(list) ? list->child : NULL;
}

static int define(Model *model, int block, const char *name, ValueRole role) {
    return graph_define(model, block, arena_string(&model->arena, name), role);
}

/* A name that no value has may be a tensor's path. */
static int use(Model *model, int block, const char *name) {
    int value = graph_find_value(model->graph, block, name, strlen(name));
    if (value != NONE)
        return value;
    int tensor = model_find_tensor(model, name);
    value = define(model, block, name, tensor == NONE ? VALUE_DANGLING : VALUE_WEIGHT);
    model->graph->values.items[value].tensor = tensor;
    return value;
}

/* Defines the names in `role`, or with VALUE_DANGLING looks them up. */
static Indices read_names(Model *model, const cJSON *json, const char *key, int block,
                          ValueRole role) {
    Indices values = {arena_array(&model->arena, int, cJSON_GetArraySize(json_get(json, key))), 0};
    for (const cJSON *item = first_of(json, key); item; item = item->next) {
        const char *name = cJSON_IsString(item) ? item->valuestring : "";
        int *value = &values.items[values.count++];
        if (!*name)
            *value = NONE;
        else if (role == VALUE_DANGLING)
            *value = use(model, block, name);
        else
            *value = define(model, block, name, role);
    }
    return values;
}

static bool read_type(Model *model, const cJSON *json, ValueType *type, Error *error) {
    const cJSON *shape = json_get(json, "shape");
    *type = (ValueType){.dtype = document_dtype(model, json),
                        .rank = cJSON_IsArray(shape) ? cJSON_GetArraySize(shape) : NONE,
                        .container = document_text(model, json, "container")};
    if (type->rank > LIMIT_RANK)
        return fail(error, "%d axes are over the limit of %d", type->rank, LIMIT_RANK);
    Dim *dim = arena_array(&model->arena, Dim, MAX(type->rank, 0));
    type->dims = dim;
    for (const cJSON *size = first_of(json, "shape"); size; size = size->next, dim++) {
        if (!json_to_int(size, &dim->size) || dim->size < 0)
            dim->size = NONE;
        if (!document_check_word(size, error))
            return false;
        if (cJSON_IsString(size) && *size->valuestring)
            dim->name = arena_string(&model->arena, size->valuestring);
    }
    return true;
}

static bool read_value(Model *model, const cJSON *json, int block, Error *error) {
    const char *name = json_string(json, "name");
    const char *path = json_string(json, "tensor");
    if (!name)
        return fail(error, "a value has no name");
    int index = graph_find_own_value(model->graph, block, name, strlen(name));
    int tensor = NONE;
    if (path)
        tensor = model_find_tensor(model, path);
    else if (index == NONE)
        tensor = model_find_tensor(model, name);
    if (path && tensor == NONE)
        return fail(error, "value '%s': there is no tensor '%s'", name, path);
    if (index == NONE)
        index = define(model, block, name, tensor == NONE ? VALUE_DETACHED : VALUE_WEIGHT);
    Value *value = &model->graph->values.items[index];
    value->tensor = tensor;
    value->device = document_text(model, json, "device");
    return (document_check_words(json, error) && read_type(model, json, &value->type, error)) ||
           fail_in(error, "value '%s'", name);
}

static const struct {
    const char *name;
    AttributeKind kind;
    Repr repr;
} attribute_types[] = {
    {"int", ATTRIBUTE_INT, REPR_I64},
    {"real", ATTRIBUTE_REAL, REPR_F64},
    {"float", ATTRIBUTE_REAL, REPR_F64},
    {"text", ATTRIBUTE_TEXT, REPR_TEXT},
    {"tensor", ATTRIBUTE_TENSOR, REPR_NONE},
    {"graph", ATTRIBUTE_BLOCK, REPR_NONE},
    {"reference", ATTRIBUTE_REFERENCE, REPR_TEXT},
};

/* The type that plain JSON stands for, or NULL if it mixes them. */
static const char *plain_type(const cJSON *json) {
    bool all_whole = true;
    bool all_numbers = true;
    bool all_texts = true;
    bool list = cJSON_IsArray(json);
    for (const cJSON *item = list ? json->child : json; item; item = list ? item->next : NULL) {
        int64_t number;
        all_whole = all_whole && (cJSON_IsBool(item) || json_to_int(item, &number));
        all_numbers = all_numbers && cJSON_IsNumber(item);
        all_texts = all_texts && cJSON_IsString(item);
    }
    if (all_whole)
        return "int";
    if (all_numbers)
        return "real";
    return all_texts ? "text" : NULL;
}

static bool read_item(Reading *reading, const cJSON *json, int type, int block, void *items,
                      int i) {
    Model *model = reading->model;
    if (attribute_types[type].kind == ATTRIBUTE_TENSOR)
        return document_read_array(model, json, (Array *)items + i, reading->error);
    if (attribute_types[type].kind != ATTRIBUTE_BLOCK)
        return document_read_value(model, json, attribute_types[type].repr, items, i) ||
               fail(reading->error, "it is not of type %s", attribute_types[type].name);
    int inner = graph_add_block(model, block, "", reading->error);
    ((int *)items)[i] = inner;
    return inner != NONE && read_block(reading, json, inner);
}

static void keep_as_json(Arena *arena, const cJSON *json, Attribute *attribute) {
    Text text = {0};
    json_print(&text, cJSON_Duplicate(json, true));
    const char *kept = arena_string(arena, text_string(&text));
    text_free(&text);
    attribute->kind = ATTRIBUTE_TEXT;
    attribute->texts = arena_copy(arena, (const void *)&kept, 1, sizeof kept);
}

static bool read_attribute(Reading *reading, const cJSON *json, int block, Attribute *attribute) {
    Arena *arena = &reading->model->arena;
    bool typed = json_string(json, "type") && json_get(json, "value");
    const char *type_name = typed ? json_string(json, "type") : plain_type(json);
    const cJSON *value = typed ? json_get(json, "value") : json;
    int type = 0;
    while (type < COUNT_OF(attribute_types) && !text_equal(type_name, attribute_types[type].name))
        type++;
    *attribute = (Attribute){.name = arena_string(arena, json->string), .count = 1};
    if (type == COUNT_OF(attribute_types)) {
        keep_as_json(arena, json, attribute);
        return true;
    }
    attribute->kind = attribute_types[type].kind;
    attribute->single = text_equal(type_name, "float");
    attribute->is_list = cJSON_IsArray(value) && attribute->kind != ATTRIBUTE_REFERENCE;
    attribute->count = attribute->is_list ? cJSON_GetArraySize(value) : 1;
    void *items =
        arena_alloc(arena, attribute->count,
                    attribute->kind == ATTRIBUTE_TENSOR ? sizeof(Array) : sizeof(int64_t));
    attribute->ints = items;
    const cJSON *item = attribute->is_list ? value->child : value;
    for (int i = 0; i < attribute->count; i++, item = item->next)
        if (!read_item(reading, item, type, block, items, i))
            return fail_in(reading->error, "attribute '%s'", json->string);
    return true;
}

static const Attribute *read_attributes(Reading *reading, const cJSON *owner, int block,
                                        int *count) {
    const cJSON *json = json_get(owner, "attributes");
    Attribute *attributes =
        arena_array(&reading->model->arena, Attribute, cJSON_GetArraySize(json));
    *count = 0;
    if (cJSON_GetArraySize(json) > LIMIT_ATTRIBUTES)
        return fail_null(reading->error, "over the limit of %s attributes",
                         number_grouped(LIMIT_ATTRIBUTES).text);
    for (const cJSON *item = cJSON_IsObject(json) ? json->child : NULL; item; item = item->next)
        if (!read_attribute(reading, item, block, &attributes[(*count)++]))
            return NULL;
    return attributes;
}

/* All but what may refer to other values: those need the whole block defined. */
static bool define_op(Reading *reading, const cJSON *json, int block) {
    Model *model = reading->model;
    const char *type = document_text(model, json, "type");
    const char *name = document_text(model, json, "name");
    if (!type)
        return fail(reading->error, "op '%s' has no type", name ? name : "");
    Op *op = graph_add_op(model, block, type, reading->error);
    if (!op)
        return false;
    const char *module = json_string(json, "module");
    int64_t function = json_int(json, "function", NONE);
    int64_t micro_batch = json_int(json, "micro_batch", 0);
    op->name = name ? name : "";
    op->domain = document_text(model, json, "domain");
    op->device = document_text(model, json, "device");
    op->place = document_text(model, json, "source");
    op->module = module ? document_module(model, module) : ROOT_MODULE;
    op->backward = cJSON_IsTrue(json_get(json, "backward"));
    op->recomputed = op->backward && cJSON_IsTrue(json_get(json, "recomputed"));
    op->micro_batch = micro_batch > 1 && micro_batch <= UINT16_MAX ? (uint16_t)micro_batch : 0;
    op->function = function >= 0 && function < reading->function_count ? 1 + (int)function : NONE;
    op->outputs = read_names(model, json, "outputs", block, VALUE_RESULT);
    return document_check_words(json, reading->error) ||
           fail_in(reading->error, "op '%s'", op->name);
}

static bool connect_op(Reading *reading, const cJSON *json, int block, int index) {
    Graph *graph = reading->model->graph;
    Indices inputs = read_names(reading->model, json, "inputs", block, VALUE_DANGLING);
    int count;
    const Attribute *attributes = read_attributes(reading, json, block, &count);
    Op *op = &graph->ops.items[index];
    op->inputs = inputs;
    op->attributes = attributes;
    op->attribute_count = attributes ? count : 0;
    return attributes || fail_in(reading->error, "op '%s'", op_title(graph, op));
}

static bool read_block(Reading *reading, const cJSON *json, int block) {
    Model *model = reading->model;
    Graph *graph = model->graph;
    Block *own = &graph->blocks.items[block];
    own->name = json_string(json, "name") ? document_text(model, json, "name") : "";
    own->opset = json_int(json, "opset", own->opset);
    own->inputs = read_names(model, json, "inputs", block, VALUE_INPUT);
    int op = graph->ops.count;
    for (const cJSON *item = first_of(json, "ops"); item; item = item->next)
        if (!define_op(reading, item, block))
            return false;
    for (const cJSON *item = first_of(json, "values"); item; item = item->next)
        if (!read_value(model, item, block, reading->error))
            return false;
    for (const cJSON *item = first_of(json, "ops"); item; item = item->next)
        if (!connect_op(reading, item, block, op++))
            return false;
    int count;
    const Attribute *attributes = read_attributes(reading, json, block, &count);
    own = &graph->blocks.items[block];
    own->outputs = read_names(model, json, "outputs", block, VALUE_DANGLING);
    own->attributes = attributes;
    own->attribute_count = attributes ? count : 0;
    return attributes;
}

/* An agent of the first release does not say that it has recorded its graph. */
static GraphOrigin read_origin(const Model *model, const cJSON *json) {
    int origin = text_index(json_string(json, "origin"), graph_origin_names);
    if (origin != NONE)
        return origin;
    return meta_find(&model->metadata, "process") ? ORIGIN_RECORDED : ORIGIN_FILE;
}

bool document_read_graph(Model *model, ModelPart *part, const cJSON *json, Error *error) {
    Reading reading = {.model = model, .error = error};
    graph_begin(model);
    model->graph->origin = read_origin(model, json);
    model->graph->provenance = document_text(model, json, "provenance");
    graph_add_block(model, NONE, "", error);
    for (const cJSON *item = first_of(json, "functions"); item; item = item->next)
        reading.function_count = graph_add_block(model, NONE, "", error);
    bool ok = read_block(&reading, json, MAIN_BLOCK);
    int block = MAIN_BLOCK;
    for (const cJSON *item = first_of(json, "functions"); ok && item; item = item->next)
        ok = read_block(&reading, item, ++block);
    graph_end(model, ok ? part : NULL);
    return ok;
}

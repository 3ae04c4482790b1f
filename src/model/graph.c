#include "model/graph.h"

#include "base/number.h"

int graph_add_block(Model *model, int parent, const char *name, Error *error) {
    if (!model->graph)
        model->graph = mem_new(Graph);
    Graph *graph = model->graph;
    int depth = 0;
    for (int at = parent; at != NONE; at = graph->blocks.items[at].parent)
        depth++;
    if (depth >= LIMIT_NESTING) {
        error_set(error, "subgraphs nest past the limit of %d levels", LIMIT_NESTING);
        return NONE;
    }
    int64_t opset = parent == NONE ? 0 : graph->blocks.items[parent].opset;
    vec_push(&graph->blocks, {.name = name, .parent = parent, .owner = NONE, .opset = opset});
    return graph->blocks.count - 1;
}

Op *graph_add_op(Model *model, int block, const char *type, Error *error) {
    Graph *graph = model->graph;
    if (graph->ops.count == LIMIT_OPS)
        return fail_null(error, "over the limit of %s ops", number_grouped(LIMIT_OPS).text);
    vec_push(&graph->ops, {.name = "", .type = type, .block = block, .function = NONE});
    return vec_last(&graph->ops);
}

static int add_value(Graph *graph, int block, const char *name) {
    vec_push(&graph->values,
             {.name = name, .type.rank = NONE, .producer = NONE, .tensor = NONE, .block = block});
    return graph->values.count - 1;
}

int graph_define(Model *model, int block, const char *name, ValueRole role) {
    Graph *graph = model->graph;
    int *entry = map_entry(&graph->names, block, name, strlen(name));
    bool taken = *entry != NONE && graph->values.items[*entry].role != VALUE_DANGLING;
    if (taken)
        model_add_problem(model, "%s: the value '%s' is defined more than once", model->source,
                          name);
    if (taken || *entry == NONE)
        *entry = add_value(graph, block, name);
    graph->values.items[*entry].role = role;
    return *entry;
}

int graph_find_value(const Graph *graph, int block, const char *name, size_t length) {
    int value = NONE;
    for (; block != NONE && value == NONE; block = graph->blocks.items[block].parent)
        value = map_find(&graph->names, block, name, length);
    return value;
}

int graph_use(Model *model, int block, const char *name) {
    Graph *graph = model->graph;
    int value = graph_find_value(graph, block, name, strlen(name));
    if (value == NONE)
        value = *map_entry(&graph->names, block, name, strlen(name)) =
            add_value(graph, block, name);
    return value;
}

void graph_free(Graph *graph) {
    if (!graph)
        return;
    vec_free(&graph->ops);
    vec_free(&graph->values);
    vec_free(&graph->blocks);
    map_free(&graph->names);
    free(graph);
}

const Attribute *op_attribute(const Op *op, const char *name) {
    for (int i = 0; i < op->attribute_count; i++)
        if (text_equal(op->attributes[i].name, name))
            return &op->attributes[i];
    return NULL;
}

const char *op_title(const Graph *graph, const Op *op) {
    if (*op->name || !op->outputs.count || op->outputs.items[0] == NONE)
        return op->name;
    return graph->values.items[op->outputs.items[0]].name;
}

const char *op_plain_type(const Op *op, size_t *length) {
    const char *type = op->type + (text_starts(op->type, "aten.") ? strlen("aten.") : 0);
    *length = strcspn(type, ".");
    *length -= *length && type[*length - 1] == '_' && type[0] != '_';
    return type;
}

int op_subgraph(const Op *op, int index, const char **attribute_name) {
    for (int i = 0; i < op->attribute_count; i++) {
        const Attribute *attribute = &op->attributes[i];
        if (attribute->kind != ATTRIBUTE_BLOCK)
            continue;
        if (index < attribute->count) {
            if (attribute_name)
                *attribute_name = attribute->name;
            return attribute->blocks[index];
        }
        index -= attribute->count;
    }
    return NONE;
}

ValueType value_type_of(Arena *arena, const Array *array) {
    Dim *dims = arena_array(arena, Dim, MAX(array->rank, 0));
    for (int axis = 0; axis < array->rank; axis++)
        dims[axis].size = array->shape[axis];
    return (ValueType){.dtype = array->dtype, .dims = dims, .rank = array->rank};
}

void value_type_add_dims(Text *text, const ValueType *type, const char *brackets) {
    if (type->rank == NONE) {
        text_add(text, "?");
        return;
    }
    text_append(text, brackets, 1);
    for (int axis = 0; axis < type->rank; axis++) {
        Dim dim = type->dims[axis];
        text_add(text, axis ? ", " : "");
        if (dim.size >= 0)
            text_add_int(text, dim.size);
        else
            text_add(text, dim.name ? dim.name : "?");
    }
    text_add(text, brackets + 1);
}

void value_type_add_text(Text *text, const ValueType *type) {
    if (type->container)
        text_addf(text, "%s of ", type->container);
    text_addf(text, "%s ", dtype_name(type->dtype));
    value_type_add_dims(text, type, "[]");
}

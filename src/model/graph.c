#include "model/graph.h"

#include "base/number.h"

const char *const graph_origin_names[] = {"file", "architecture", "recorded", NULL};

static void empty_graph(void *data) {
    Graph *graph = data;
    vec_free(&graph->ops);
    vec_free(&graph->values);
    vec_free(&graph->blocks);
    hash_index_free(&graph->values_by_name);
}

void graph_begin(Model *model) {
    model->graph = arena_new(&model->arena, Graph);
    arena_defer(&model->arena, empty_graph, model->graph);
}

void graph_end(Model *model, ModelPart *part) {
    if (part && !part->graph)
        part->graph = model->graph;
    else
        empty_graph(model->graph);
    model->graph = NULL;
    for (int i = 0; i < model->parts.count && !model->graph; i++)
        model->graph = model->parts.items[i]->graph;
}

static bool check_room(const Graph *graph, int64_t ops, Error *error) {
    return ops <= LIMIT_OPS - graph->ops.count ||
           fail(error, "over the limit of %s ops", number_grouped(LIMIT_OPS).text);
}

bool graph_expect(Graph *graph, int64_t ops, Error *error) {
    if (!check_room(graph, ops, error))
        return false;
    vec_reserve(&graph->ops, graph->ops.count + (int)ops);
    vec_reserve(&graph->values, graph->values.count + (int)ops);
    hash_index_reserve(&graph->values_by_name, graph->values.count + (int)ops);
    return true;
}

int graph_add_block(Model *model, int parent, const char *name, Error *error) {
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
    if (!check_room(graph, 1, error))
        return NULL;
    vec_push(&graph->ops, {.name = "", .type = type, .block = block, .function = NONE});
    return vec_last(&graph->ops);
}

static ValueName hash_name(int block, const char *text, size_t length) {
    return (ValueName){text, length, hash_bytes(hash_seed() + (uint64_t)block, text, length),
                       block};
}

ValueName graph_prepare_name(const Graph *graph, int block, const char *text, size_t length) {
    ValueName name = hash_name(block, text, length);
    hash_index_prefetch(&graph->values_by_name, name.hash);
    return name;
}

static int search_value(const Graph *graph, const ValueName *name, HashSearch *search) {
    *search = hash_search(name->hash);
    for (int at; (at = hash_index_next(&graph->values_by_name, search)) != NONE;)
        if (value_has_name(&graph->values.items[at], name->block, name->text, name->length))
            return at;
    return NONE;
}

static int push_value(Graph *graph, const ValueName *name, ValueRole role) {
    vec_push(&graph->values, {.name = name->text,
                              .name_length = (uint32_t)name->length,
                              .type.rank = NONE,
                              .producer = NONE,
                              .tensor = NONE,
                              .block = name->block,
                              .role = role});
    return graph->values.count - 1;
}

int graph_define_prepared(Model *model, const ValueName *name, ValueRole role) {
    Graph *graph = model->graph;
    HashSearch search;
    int found = search_value(graph, name, &search);
    if (found == NONE) {
        hash_index_add(&graph->values_by_name, name->hash, graph->values.count);
        return push_value(graph, name, role);
    }
    Value *earlier = &graph->values.items[found];
    if (earlier->role == VALUE_DANGLING) {
        earlier->role = role;
        return found;
    }
    model_add_problem(model, "%s: the value '%s' is defined more than once", model->source,
                      name->text);
    earlier->is_hidden = true;
    hash_index_replace(&graph->values_by_name, &search, graph->values.count);
    return push_value(graph, name, role);
}

int graph_define(Model *model, int block, const char *name, ValueRole role) {
    ValueName hashed = hash_name(block, name, strlen(name));
    return graph_define_prepared(model, &hashed, role);
}

int graph_find_own_value(const Graph *graph, int block, const char *name, size_t length) {
    ValueName hashed = hash_name(block, name, length);
    HashSearch search;
    return search_value(graph, &hashed, &search);
}

int graph_find_value(const Graph *graph, int block, const char *name, size_t length) {
    int value = NONE;
    for (; block != NONE && value == NONE; block = graph->blocks.items[block].parent)
        value = graph_find_own_value(graph, block, name, length);
    return value;
}

int graph_use(Model *model, int block, const char *name) {
    int value = graph_find_value(model->graph, block, name, strlen(name));
    return value != NONE ? value : graph_define(model, block, name, VALUE_DANGLING);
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
    bool in_place = *length && type[*length - 1] == '_' && type[0] != '_';
    if (in_place)
        (*length)--;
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

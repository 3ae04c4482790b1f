/* The graph of an exported program. Values are named, and each graph has its own names. */
#include "base/number.h"
#include "formats/torch/export.h"

typedef struct {
    Load *load;
    Model *model;
    const cJSON *specs; /* of the main graph's inputs */
    Error *error;
} Importer;

static int read_block(const Importer *importer, const cJSON *json, const char *name, int parent,
                      int module);

static const char *keep(Model *model, const char *text) {
    return arena_string(&model->arena, text ? text : "");
}

static Indices take_values(Arguments *arguments) {
    IntVec *values = &arguments->values;
    Indices indices = {arena_copy_vec(&arguments->model->arena, values), values->count};
    vec_free(values);
    return indices;
}

static Indices read_values(Model *model, int block, const cJSON *list, ValueRole role) {
    Arguments arguments = {.model = model, .block = block};
    const cJSON *item;
    cJSON_ArrayForEach(item, list) export_add_values(&arguments, item, role);
    return take_values(&arguments);
}

static bool add_subgraph(const Importer *importer, Arguments *arguments, const cJSON *argument,
                         int module) {
    const char *name = keep(importer->model, json_string(argument, "name"));
    int block = read_block(importer, json_get(argument, "graph"), name, arguments->block, module);
    if (block != NONE)
        vec_push(&arguments->attributes,
                 {name, ATTRIBUTE_BLOCK, .count = 1,
                  .blocks = arena_copy(&importer->model->arena, &block, 1, sizeof block)});
    return block != NONE;
}

static bool read_arguments(const Importer *importer, Arguments *arguments, const cJSON *list,
                           int module) {
    const cJSON *entry;
    int position = 0;
    if (cJSON_GetArraySize(list) > LIMIT_ATTRIBUTES)
        return fail(importer->error, "an op is over the limit of %s arguments",
                    number_grouped(LIMIT_ATTRIBUTES).text);
    cJSON_ArrayForEach(entry, list) {
        const cJSON *argument = json_get(entry, "arg");
        const cJSON *subgraph = json_get(argument, "as_graph");
        const char *name = json_string(entry, "name");
        char unnamed[24]; /* as those of higher-order ops are */
        snprintf(unnamed, sizeof unnamed, "arg%d", position++);
        export_add_values(arguments, argument, VALUE_DANGLING);
        export_add_attribute(arguments, name && *name ? name : unnamed, argument);
        if (subgraph && !add_subgraph(importer, arguments, subgraph, module))
            return false;
    }
    return true;
}

/* "torch.ops.aten.add.Tensor" is "aten.add.Tensor", of the domain "aten". */
static Op *add_op(const Importer *importer, int block, const char *target) {
    Model *model = importer->model;
    if (target && text_starts(target, "torch.ops."))
        target += strlen("torch.ops.");
    Op *op = graph_add_op(model, block, keep(model, target), importer->error);
    if (op)
        op->domain = arena_substring(&model->arena, op->type, strcspn(op->type, "."));
    return op;
}

static bool read_node(const Importer *importer, const cJSON *node, int block, int outer_module) {
    Model *model = importer->model;
    const cJSON *metadata = json_get(node, "metadata");
    int module = export_read_stack(model, importer->load->part->prefix,
                                   json_string(metadata, "nn_module_stack"));
    if (module == NONE)
        module = outer_module;
    Arguments arguments = {.model = model, .block = block};
    Op *op = read_arguments(importer, &arguments, json_get(node, "inputs"), module)
                 ? add_op(importer, block, json_string(node, "target"))
                 : NULL;
    Indices inputs = take_values(&arguments);
    if (op) {
        op->name = keep(model, json_string(node, "name"));
        op->place = export_read_place(&model->arena, json_string(metadata, "stack_trace"));
        op->module = module;
        op->inputs = inputs;
        op->outputs = read_values(model, block, json_get(node, "outputs"), VALUE_RESULT);
        op->attributes = arena_copy_vec(&model->arena, &arguments.attributes);
        op->attribute_count = arguments.attributes.count;
    }
    vec_free(&arguments.attributes);
    return op && progress_step(importer->load->progress, 0, importer->error);
}

static Value *own_value(const Graph *graph, int block, const char *name) {
    int index = name ? graph_find_value(graph, block, name, strlen(name)) : NONE;
    Value *value = index == NONE ? NULL : &graph->values.items[index];
    return value && value->block == block ? value : NULL;
}

static ValueType read_type(Arena *arena, const cJSON *meta) {
    const TorchType *type = torch_type_exported(json_int(meta, "dtype", 0));
    const cJSON *sizes = json_get(meta, "sizes");
    ValueType read = {.dtype = type ? &plain_dtypes[type->stored] : NULL, .rank = NONE};
    if (!cJSON_IsArray(sizes) || cJSON_GetArraySize(sizes) > LIMIT_RANK)
        return read;
    Dim *dims = arena_array(arena, Dim, cJSON_GetArraySize(sizes));
    read.dims = dims;
    read.rank = 0;
    for (const cJSON *size = sizes->child; size; size = size->next) {
        const char *expression = json_string(json_get(size, "as_expr"), "expr_str");
        Dim dim = {MAX(json_int(size, "as_int", NONE), NONE),
                   expression ? export_read_expression(arena, expression) : NULL};
        if (dim.name && strlen(dim.name) > LIMIT_WORD_BYTES)
            dim.name = NULL;
        int64_t number;
        bool fixed = dim.name && text_to_int(dim.name, &number) && number >= 0;
        dims[read.rank++] = fixed ? (Dim){number, NULL} : dim;
    }
    return read;
}

static void read_types(Model *model, int block, const cJSON *json) {
    static const struct {
        const char *table;
        DTypeId id;
    } scalars[] = {{"sym_int_values", DTYPE_I64},
                   {"sym_bool_values", DTYPE_BOOL},
                   {"sym_float_values", DTYPE_F64}};
    const cJSON *entry;
    Value *value;
    cJSON_ArrayForEach(entry, json_get(json, "tensor_values")) {
        value = own_value(model->graph, block, entry->string);
        if (!value)
            continue;
        value->type = read_type(&model->arena, entry);
        value->device = export_read_device(&model->arena, json_get(entry, "device"));
    }
    for (int i = 0; i < COUNT_OF(scalars); i++)
        cJSON_ArrayForEach(entry, json_get(json, scalars[i].table)) {
            value = own_value(model->graph, block, entry->string);
            if (value)
                value->type = (ValueType){.dtype = &plain_dtypes[scalars[i].id]};
        }
}

/* The signature says which of the main graph's inputs are the model's own. */
static void separate_weights(const Importer *importer, Indices *inputs) {
    const Graph *graph = importer->model->graph;
    const cJSON *spec;
    cJSON_ArrayForEach(spec, importer->specs) {
        const char *name = json_string(json_get(spec->child, "arg"), "name");
        Value *value = own_value(graph, MAIN_BLOCK, name);
        if (!value)
            continue;
        value->tensor = export_spec_tensor(importer->load, spec);
        value->role = value->tensor == NONE ? VALUE_DETACHED : VALUE_WEIGHT;
    }
    int count = 0;
    for (int i = 0; i < inputs->count; i++)
        if (inputs->items[i] != NONE && graph->values.items[inputs->items[i]].role == VALUE_INPUT)
            inputs->items[count++] = inputs->items[i];
    inputs->count = count;
}

static int read_block(const Importer *importer, const cJSON *json, const char *name, int parent,
                      int module) {
    Model *model = importer->model;
    int block = graph_add_block(model, parent, name, importer->error);
    if (block == NONE)
        return NONE;
    Indices inputs = read_values(model, block, json_get(json, "inputs"), VALUE_INPUT);
    if (parent == NONE)
        separate_weights(importer, &inputs);
    const cJSON *node;
    cJSON_ArrayForEach(node, json_get(json, "nodes")) {
        if (!read_node(importer, node, block, module))
            return NONE;
    }
    Indices outputs = read_values(model, block, json_get(json, "outputs"), VALUE_DANGLING);
    model->graph->blocks.items[block].inputs = inputs;
    model->graph->blocks.items[block].outputs = outputs;
    read_types(model, block, json);
    return block;
}

bool export_read_graph(Load *load, const cJSON *graph_module, Error *error) {
    Importer importer = {load, load->model,
                         json_get(json_get(graph_module, "signature"), "input_specs"), error};
    const cJSON *graph = json_get(graph_module, "graph");
    if (!graph)
        return fail_damaged(error, "its program has no graph");
    graph_begin(load->model);
    bool ok = read_block(&importer, graph, "forward", NONE, ROOT_MODULE) != NONE;
    graph_end(load->model, ok ? load->part : NULL);
    return ok;
}

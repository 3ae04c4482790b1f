/* GraphProto and FunctionProto. A subgraph waits in a list until the block around it is whole, so
 * that it can see all of that block's names, and nothing recurses. */
#include "base/number.h"
#include "formats/onnx/reading.h"
#include "formats/protobuf/scout.h"

enum { NODES_PER_STEP = 4096 };

/* A graph that starts with this many weights, of this size on average, is worth a scout. */
enum { MANY_WEIGHTS = 256, LARGE_WEIGHT_BYTES = 2048 };

/* The parts of a block that are read after its weights. */
typedef struct {
    Span nodes; /* from the first to the last, with whatever lies between */
    int64_t node_count;
    Spans inputs;
    Spans outputs;
    Spans infos;
    Spans defaults;
} Parts;

static Block *block_at(const Reading *reading, int block) {
    return &reading->model->graph->blocks.items[block];
}

int onnx_add_graph(Reading *reading, Span span, int parent) {
    int block = graph_add_block(reading->model, parent, "", reading->error);
    if (block != NONE)
        vec_push(&reading->unread, {span, block, false});
    return block;
}

static const char *function_key(Reading *reading, const char *domain, const char *name,
                                const char *overload) {
    text_clear(&reading->scratch);
    text_addf(&reading->scratch, "%s\n%s\n%s", domain ? domain : "", name, overload);
    return reading->scratch.data;
}

int onnx_find_function(Reading *reading, const Op *op, const char *overload) {
    if (!reading->functions.keys.count)
        return NONE;
    return map_get(&reading->functions, function_key(reading, op->domain, op->type, overload));
}

void onnx_add_function(Reading *reading, Span span) {
    int block = graph_add_block(reading->model, NONE, "", reading->error);
    vec_push(&reading->unread, {span, block, true});
    Block *body = block_at(reading, block);
    body->opset = block_at(reading, MAIN_BLOCK)->opset;
    const char *domain = NULL;
    const char *overload = "";
    for (Field field; wire_next(reading->wire, &span, &field);) {
        if (field.tag == TAG(1, BYTES)) {
            body->name = onnx_word(reading, field.span);
        } else if (field.tag == TAG(10, BYTES)) {
            domain = onnx_domain(reading, field.span);
        } else if (field.tag == TAG(13, BYTES)) {
            overload = onnx_word(reading, field.span);
        } else if (field.tag == TAG(9, BYTES)) {
            const char *imported;
            int64_t version = onnx_read_opset(reading, field.span, &imported);
            if (!imported)
                body->opset = version;
        }
    }
    const char *key = function_key(reading, domain, body->name, overload);
    int *entry = map_at(&reading->functions, arena_string(reading->arena, key));
    if (*entry != NONE)
        onnx_problem(reading, "the function '%s' is defined more than once", body->name);
    *entry = block;
}

static void read_initializer(Reading *reading, int block, Field field) {
    TensorProto proto = field.tag == TAG(5, BYTES) ? onnx_read_weight(reading, field, NULL)
                                                   : onnx_read_sparse(reading, field, NULL);
    if (field.cut && !span_size(proto.name))
        return;
    ValueName name = onnx_value_name(reading, block, proto.name);
    int value = name.length ? graph_define_prepared(reading->model, &name, VALUE_WEIGHT)
                            : graph_define(reading->model, block, "(unnamed)", VALUE_WEIGHT);
    onnx_add_weight(reading, &proto, value);
}

static void note_node(Parts *parts, int64_t start, const Field *field) {
    if (!parts->node_count++)
        parts->nodes.at = start;
    parts->nodes.end = field->span.end;
}

typedef struct {
    int64_t count;
    int64_t bytes;
    Scout *scout; /* or NULL */
    bool are_hinted;
} Weights;

static void note_weight(Reading *reading, Weights *weights, const Field *field, Span rest) {
    /* Some models have a file for each tensor. */
    if (reading->data_files.count > 1 && reading->load->store->is_remote && !weights->are_hinted) {
        onnx_expect_data_files(reading, rest);
        weights->are_hinted = true;
    }
    weights->count++;
    weights->bytes += span_size(field->span);
    if (weights->count == MANY_WEIGHTS && weights->bytes / MANY_WEIGHTS >= LARGE_WEIGHT_BYTES)
        weights->scout = scout_start(reading->wire, rest, TAG(5, BYTES), reading->load->progress);
}

static void scan_graph(Reading *reading, Unread graph, Parts *parts) {
    Weights weights = {0};
    Field field;
    for (int64_t start = graph.span.at;
         !reading->failed && wire_next(reading->wire, &graph.span, &field); start = graph.span.at) {
        if (field.tag == TAG(5, BYTES))
            note_weight(reading, &weights, &field, graph.span);
        if (field.tag == TAG(1, BYTES))
            note_node(parts, start, &field);
        else if (field.tag == TAG(5, BYTES) || field.tag == TAG(15, BYTES))
            read_initializer(reading, graph.block, field);
        else if (field.tag == TAG(2, BYTES))
            block_at(reading, graph.block)->name = onnx_string(reading, field.span);
        else if (field.tag == TAG(11, BYTES))
            vec_push(&parts->inputs, field.span);
        else if (field.tag == TAG(12, BYTES))
            vec_push(&parts->outputs, field.span);
        else if (field.tag == TAG(13, BYTES))
            vec_push(&parts->infos, field.span);
        else if (field.tag == TAG(10, BYTES) && graph.block == MAIN_BLOCK && field.number)
            meta_add(reading->arena, reading->metadata, "graph_doc_string", META_TEXT,
                     wire_text(reading->wire, field.span));
        else
            onnx_skip(reading, "GraphProto", &field, 1 << 10 | 1 << 14 | 1 << 16);
    }
    scout_stop(weights.scout);
}

static void scan_function(Reading *reading, Unread function, Parts *parts) {
    const uint32_t ignored = 1 << 1 | 1 << 6 | 1 << 8 | 1 << 9 | 1 << 10 | 1 << 13 | 1 << 14;
    Field field;
    for (int64_t start = function.span.at; wire_next(reading->wire, &function.span, &field);
         start = function.span.at) {
        if (field.tag == TAG(7, BYTES))
            note_node(parts, start, &field);
        else if (field.tag == TAG(4, BYTES))
            vec_push(&parts->inputs, field.span);
        else if (field.tag == TAG(5, BYTES))
            vec_push(&parts->outputs, field.span);
        else if (field.tag == TAG(11, BYTES))
            vec_push(&parts->defaults, field.span);
        else if (field.tag == TAG(12, BYTES))
            vec_push(&parts->infos, field.span);
        else
            onnx_skip(reading, "FunctionProto", &field, ignored);
    }
}

/* A ValueInfoProto has its name and its type where an entry has its key and its value. */
static const char *read_info(Reading *reading, Span span, ValueType *type) {
    Span name;
    Span recorded;
    onnx_read_entry(reading, span, &name, &recorded);
    *type = onnx_read_type(reading, recorded);
    return wire_text(reading->wire, name);
}

/* A function lists bare names. */
static const char *read_port(Reading *reading, Unread unread, Span span, ValueType *type) {
    *type = (ValueType){.rank = NONE};
    return unread.is_function ? onnx_string(reading, span)
                              : arena_string(reading->arena, read_info(reading, span, type));
}

/* What is recorded twice is kept where the second record says less. */
static void record_type(Reading *reading, int block, int index, const ValueType *type) {
    Value *value = &reading->model->graph->values.items[index];
    bool has_shape = type->rank != NONE;
    bool adds_to_it = value->type.rank == NONE && (type->dtype || type->container);
    if (value->block == block && (has_shape || adds_to_it))
        value->type = *type;
}

/* An initializer may be listed as an input too, and before IR version 4 has to be. */
static void read_inputs(Reading *reading, Unread unread, const Spans *spans) {
    const Graph *graph = reading->model->graph;
    Indices inputs = {arena_array(reading->arena, int, spans->count), 0};
    for (int i = 0; i < spans->count; i++) {
        ValueType type;
        const char *name = read_port(reading, unread, spans->items[i], &type);
        int value = graph_find_own_value(graph, unread.block, name, strlen(name));
        if (value != NONE && graph->values.items[value].role == VALUE_WEIGHT)
            continue;
        value = graph_define(reading->model, unread.block, name, VALUE_INPUT);
        inputs.items[inputs.count++] = value;
        record_type(reading, unread.block, value, &type);
    }
    block_at(reading, unread.block)->inputs = inputs;
}

static void read_outputs(Reading *reading, Unread unread, const Spans *spans) {
    Indices outputs = {arena_array(reading->arena, int, spans->count), spans->count};
    for (int i = 0; i < spans->count; i++) {
        ValueType type;
        const char *name = read_port(reading, unread, spans->items[i], &type);
        outputs.items[i] = graph_use(reading->model, unread.block, name);
        if (reading->model->graph->values.items[outputs.items[i]].role != VALUE_INPUT)
            record_type(reading, unread.block, outputs.items[i], &type);
    }
    block_at(reading, unread.block)->outputs = outputs;
}

static void read_infos(Reading *reading, int block, const Spans *spans) {
    const Graph *graph = reading->model->graph;
    for (int i = 0; i < spans->count; i++) {
        ValueType type;
        const char *name = read_info(reading, spans->items[i], &type);
        int value = graph_find_own_value(graph, block, name, strlen(name));
        if (value == NONE)
            continue;
        const Value *own = &graph->values.items[value];
        if (own->role != VALUE_INPUT || own->type.rank == NONE)
            record_type(reading, block, value, &type);
    }
}

static void read_defaults(Reading *reading, int block, const Spans *spans) {
    int count = MIN(spans->count, LIMIT_ATTRIBUTES);
    if (count < spans->count)
        onnx_problem(reading, "function '%s' is over the limit of %s attributes",
                     block_at(reading, block)->name, number_grouped(LIMIT_ATTRIBUTES).text);
    Attribute *defaults = arena_array(reading->arena, Attribute, count);
    for (int i = 0; i < count; i++)
        defaults[i] = onnx_read_attribute(reading, spans->items[i], block,
                                          block_at(reading, block)->name, &(TensorProto){0});
    block_at(reading, block)->attributes = defaults;
    block_at(reading, block)->attribute_count = count;
}

static void read_nodes(Reading *reading, Unread unread, Span nodes) {
    uint32_t tag = unread.is_function ? TAG(7, BYTES) : TAG(1, BYTES);
    for (Field field; !reading->failed && wire_next(reading->wire, &nodes, &field);) {
        if (field.tag == tag)
            onnx_read_node(reading, field.span, unread.block);
        bool ends_step = reading->model->graph->ops.count % NODES_PER_STEP == 0;
        if (ends_step && !progress_step(reading->load->progress, 0, reading->error))
            reading->failed = true;
    }
}

void onnx_read_blocks(Reading *reading) {
    for (int i = 0; i < reading->unread.count && !reading->failed; i++) {
        Unread unread = reading->unread.items[i];
        Parts parts = {0};
        if (unread.is_function)
            scan_function(reading, unread, &parts);
        else
            scan_graph(reading, unread, &parts);
        read_inputs(reading, unread, &parts.inputs);
        read_defaults(reading, unread.block, &parts.defaults);
        if (!graph_expect(reading->model->graph, parts.node_count, reading->error))
            reading->failed = true;
        read_nodes(reading, unread, parts.nodes);
        read_infos(reading, unread.block, &parts.infos);
        read_outputs(reading, unread, &parts.outputs);
        vec_free(&parts.inputs);
        vec_free(&parts.outputs);
        vec_free(&parts.infos);
        vec_free(&parts.defaults);
    }
}

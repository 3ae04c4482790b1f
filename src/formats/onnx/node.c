/* NodeProto. */
#include "base/number.h"
#include "formats/onnx/reading.h"

enum { RECENT_VALUES = 2 };

static bool is_weight(const Array *array, const char *name) {
    bool indexes =
        array->dtype == DTYPE(I64) || array->dtype == DTYPE(I32) || array->dtype == DTYPE(BOOL);
    if (indexes)
        return array->count > MOST_PLAIN_INTEGERS;
    return array->count > MOST_PLAIN_NUMBERS || text_ends(name, "weight") ||
           text_ends(name, "bias");
}

static bool is_named(const Graph *graph, int value, int block, Word name) {
    return value >= 0 && value < graph->values.count &&
           value_has_name(&graph->values.items[value], block, name.text, name.length);
}

/* A node mostly reads what the nodes just before it made, and weights in the order that they are
 * stored. Trying those first saves a search of all names, whose index is too large for a cache. */
static int guess_value(const Reading *reading, int block, Word name) {
    const Graph *graph = reading->model->graph;
    for (int back = 1; back <= RECENT_VALUES; back++)
        if (is_named(graph, graph->values.count - back, block, name))
            return graph->values.count - back;
    return is_named(graph, reading->next_weight, block, name) ? reading->next_weight : NONE;
}

static int use_value(Reading *reading, int block, Span span) {
    const Graph *graph = reading->model->graph;
    Word name;
    name.text = wire_view(reading->wire, span, &name.length);
    if (!name.length)
        return NONE;
    int value = guess_value(reading, block, name);
    if (value == NONE)
        value = graph_find_value(graph, block, name.text, name.length);
    if (value == NONE)
        return graph_use(reading->model, block, onnx_string(reading, span));
    if (graph->values.items[value].role == VALUE_WEIGHT)
        reading->next_weight = value + 1;
    return value;
}

/* One list holds the inputs, and then the outputs. */
static void connect_values(Reading *reading, Op *op) {
    int inputs = reading->inputs.count;
    int outputs = reading->outputs.count;
    int *values = arena_array(reading->arena, int, (size_t)inputs + outputs);
    op->inputs = (Indices){values, inputs};
    op->outputs = (Indices){values + inputs, outputs};
    for (int i = 0; i < inputs; i++)
        op->inputs.items[i] = reading->inputs.items[i];
    for (int i = 0; i < outputs; i++) {
        const ValueName *name = &reading->outputs.items[i];
        op->outputs.items[i] =
            name->length ? graph_define_prepared(reading->model, name, VALUE_RESULT) : NONE;
    }
}

static void read_attributes(Reading *reading, Op *op) {
    const Graph *graph = reading->model->graph;
    if (reading->attributes.count > LIMIT_ATTRIBUTES) {
        onnx_problem(reading, "node '%s' is over the limit of %s attributes", op_title(graph, op),
                     number_grouped(LIMIT_ATTRIBUTES).text);
        reading->attributes.count = LIMIT_ATTRIBUTES;
    }
    Attribute *attributes = arena_array(reading->arena, Attribute, reading->attributes.count);
    TensorProto proto = {0};
    for (int i = 0; i < reading->attributes.count; i++)
        attributes[i] = onnx_read_attribute(reading, reading->attributes.items[i], op->block,
                                            op_title(graph, op), &proto);
    op->attributes = attributes;
    op->attribute_count = reading->attributes.count;
    int output = op->outputs.count == 1 ? op->outputs.items[0] : NONE;
    bool is_constant = proto.array.dtype && !op->domain && text_equal(op->type, "Constant");
    if (is_constant && output != NONE && is_weight(&proto.array, graph->values.items[output].name))
        onnx_add_weight(reading, &proto, output);
}

/* Fields come in any order, so those that depend on others are only noted here. */
static void read_fields(Reading *reading, Span span, Op *op, const char **overload) {
    reading->inputs.count = 0;
    reading->outputs.count = 0;
    reading->attributes.count = 0;
    reading->properties.count = 0;
    for (Field field; wire_next(reading->wire, &span, &field);) {
        /* The file may end inside a subgraph or a weight, of which the rest is worth having. */
        if (field.cut && field.tag != TAG(5, BYTES))
            return;
        switch (field.tag) {
        case TAG(1, BYTES):
            vec_push(&reading->inputs, use_value(reading, op->block, field.span));
            break;
        case TAG(2, BYTES):
            vec_push(&reading->outputs, onnx_value_name(reading, op->block, field.span));
            break;
        case TAG(3, BYTES):
            op->name = onnx_string(reading, field.span);
            break;
        case TAG(4, BYTES):
            op->type = onnx_word(reading, field.span);
            break;
        case TAG(5, BYTES):
            vec_push(&reading->attributes, field.span);
            break;
        case TAG(7, BYTES):
            op->domain = onnx_domain(reading, field.span);
            break;
        case TAG(8, BYTES):
            *overload = onnx_word(reading, field.span);
            break;
        case TAG(9, BYTES):
            vec_push(&reading->properties, field.span);
            break;
        default:
            onnx_skip(reading, "NodeProto", &field, 1 << 6 | 1 << 10);
        }
    }
}

void onnx_read_node(Reading *reading, Span span, int block) {
    Op *op = graph_add_op(reading->model, block, "?", reading->error);
    if (!op) {
        reading->failed = true;
        return;
    }
    const char *overload = "";
    wire_hold(reading->wire, span);
    read_fields(reading, span, op, &overload);
    onnx_read_scope(reading, op);
    connect_values(reading, op);
    if (reading->attributes.count)
        read_attributes(reading, op);
    op->function = onnx_find_function(reading, op, overload);
}

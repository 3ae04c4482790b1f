/* NodeProto. */
#include "base/number.h"
#include "formats/onnx/reading.h"

static bool is_weight(const Array *array, const char *name) {
    bool indexes =
        array->dtype == DTYPE(I64) || array->dtype == DTYPE(I32) || array->dtype == DTYPE(BOOL);
    if (indexes)
        return array->count > MOST_PLAIN_INTEGERS;
    return array->count > MOST_PLAIN_NUMBERS || text_ends(name, "weight") ||
           text_ends(name, "bias");
}

static int use_value(Reading *reading, int block, Span span) {
    size_t length;
    const char *name = wire_view(reading->wire, span, &length);
    if (!length)
        return NONE;
    int value = graph_find_value(reading->model->graph, block, name, length);
    return value != NONE ? value : graph_use(reading->model, block, onnx_string(reading, span));
}

static void define_outputs(Reading *reading, Op *op) {
    const Spans *names = &reading->output_names;
    op->outputs = (Indices){arena_array(reading->arena, int, names->count), names->count};
    for (int i = 0; i < names->count; i++) {
        const char *name = onnx_string(reading, names->items[i]);
        op->outputs.items[i] =
            *name ? graph_define(reading->model, op->block, name, VALUE_RESULT) : NONE;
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
    if (proto.array.dtype && !op->domain && text_equal(op->type, "Constant") && output != NONE &&
        is_weight(&proto.array, graph->values.items[output].name))
        onnx_add_weight(reading, &proto, output);
}

/* Fields come in any order, so all but the inputs are only noted here. */
static void read_fields(Reading *reading, Span span, Op *op, const char **overload) {
    reading->inputs.count = reading->output_names.count = 0;
    reading->attributes.count = reading->properties.count = 0;
    /* The file may end inside a subgraph or a weight, of which the rest is worth having. */
    for (Field field;
         wire_next(reading->wire, &span, &field) && (!field.cut || field.tag == TAG(5, BYTES));)
        switch (field.tag) {
        case TAG(1, BYTES):
            vec_push(&reading->inputs, use_value(reading, op->block, field.span));
            break;
        case TAG(2, BYTES):
            vec_push(&reading->output_names, field.span);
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

void onnx_read_node(Reading *reading, Span span, int block) {
    Op *op = graph_add_op(reading->model, block, "?", reading->error);
    if (!op) {
        reading->failed = true;
        return;
    }
    const char *overload = "";
    wire_hold(reading->wire, span);
    read_fields(reading, span, op, &overload);
    op->inputs = (Indices){arena_copy_vec(reading->arena, &reading->inputs), reading->inputs.count};
    define_outputs(reading, op);
    if (reading->attributes.count)
        read_attributes(reading, op);
    op->function = onnx_find_function(reading, op, overload);
    onnx_read_scope(reading, op);
}

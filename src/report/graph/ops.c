#include "report/graph/ops.h"

#include "analysis/shapes/shapes.h"
#include "architecture/pytree.h"
#include "base/number.h"
#include "live/live.h"
#include "report/describe.h"
#include "source/record/record.h"

enum { LISTED_ITEMS = 8, WHOLE_NAME = INT32_MAX / 4 };

const char *way_to_graph_outside_pytorch(const Model *model) {
    if (text_equal(model->format, "Keras"))
        return "open a .keras file of a Functional or Sequential model, or an export to TFLite or "
               "ONNX";
    return pytree_is_of_jax(model) ? "open an export of the model to TFLite or ONNX" : NULL;
}

void add_no_graph_advice(Text *text, const Model *model, const char *why) {
    if (live_why_no_ops(model)) {
        text_addf(text, "There is no graph: %s.", live_why_no_ops(model));
        return;
    }
    if (model_is_live(model)) {
        text_add(text, "No step has been recorded yet.\n\n"
                       "Press R to record the ops of the next one.");
        return;
    }
    text_add(text, "This source holds weights alone, and no graph.\n\n");
    if (why)
        text_addf(text, "None can be built: %s.\n\n", why);
    if (record_is_possible(model)) {
        text_add(text, "Press R to record one with your transformers, timm or diffusers.\n"
                       "That takes some seconds, and loads no weights.");
        return;
    }
    if (way_to_graph_outside_pytorch(model)) {
        text_addf(text, "To get one, %s.", way_to_graph_outside_pytorch(model));
        return;
    }
    text_add(text, "To get one, open an export of the model:\n"
                   "  torch.onnx.export(model, args, 'model.onnx')\n"
                   "  torch.export.save(torch.export.export(model, args), 'model.pt2')\n"
                   "or attach to a process that runs it:\n"
                   "  python -m tenscope script.py");
}

void describe_provenance(Line *line, const Model *model) {
    if (model->graph && model->graph->provenance)
        line_addf(line, STYLE_DIM, "graph %s", model->graph->provenance);
}

const char *subgraph_attribute(const Graph *graph, int block, int index) {
    const char *name = "";
    op_subgraph(&graph->ops.items[graph->blocks.items[block].owner], index, &name);
    return name;
}

const ValueType *type_of_value(const Subject *subject, int value) {
    return shapes_type(subject->shapes, subject->model->graph, value);
}

const char *device_of_op(const Op *op) {
    return op->device ? op->device : "cpu";
}

const char *device_of_value(const Model *model, int index) {
    const Value *value = &model->graph->values.items[index];
    if (value->device)
        return value->device;
    if (value->tensor != NONE && tensor_device(model_tensor(model, value->tensor)))
        return tensor_device(model_tensor(model, value->tensor));
    return value->producer == NONE ? "cpu"
                                   : device_of_op(&model->graph->ops.items[value->producer]);
}

static void add_dims(Line *line, const ValueType *type, int longest_name) {
    line_add(line, STYLE_SHAPE, "[");
    for (int axis = 0; axis < type->rank; axis++) {
        Dim dim = type->dims[axis];
        line_add(line, STYLE_SHAPE, axis ? ", " : "");
        int end = line->width + longest_name;
        if (dim.size >= 0) {
            line_addf(line, STYLE_SHAPE, "%lld", (long long)dim.size);
        } else {
            line_add(line, STYLE_SHAPE, dim.name ? dim.name : "?");
            line_truncate(line, end);
        }
    }
    line_add(line, STYLE_SHAPE, "]");
}

static void add_type(Line *line, const ValueType *type, const char *separator, int longest_name) {
    if (type->container)
        line_addf(line, STYLE_TYPE, "%s of ", type->container);
    line_add(line, type->dtype ? STYLE_DTYPE : STYLE_DIM, dtype_name(type->dtype));
    line_add(line, STYLE_DIM, separator);
    if (type->rank == NONE)
        line_add(line, STYLE_DIM, "?");
    else
        add_dims(line, type, longest_name);
}

void describe_value_type(Line *line, const ValueType *type) {
    add_type(line, type, " ", WHOLE_NAME);
}

void describe_value_type_by(Line *line, const ValueType *type, int column) {
    static const int lengths[] = {WHOLE_NAME, 16, 10, 6, 4, 2};
    Line tried = {0};
    for (int i = 0; i < COUNT_OF(lengths) && (!i || line->width + tried.width > column); i++) {
        line_clear(&tried);
        add_type(&tried, type, " ", lengths[i]);
    }
    line_add_line(line, &tried);
    line_free(&tried);
}

void describe_operand(Line *line, const Subject *subject, int value) {
    if (value == NONE) {
        line_add(line, STYLE_DIM, "-");
        return;
    }
    const Value *own = &subject->model->graph->values.items[value];
    line_add(line, own->role == VALUE_DANGLING ? STYLE_ERROR : STYLE_PLAIN, own->name);
    line_add(line, STYLE_DIM, "{");
    add_type(line, type_of_value(subject, value), ", ", WHOLE_NAME);
    line_add(line, STYLE_DIM, "}");
}

/* A few values are part of the op, and were read with it: they are no tensor data to wait for. */
static void add_constant(Line *line, const Array *array) {
    double values[2 * LISTED_ITEMS];
    Error ignored;
    Text text = {0};
    describe_array(line, array);
    bool few =
        array->count <= LISTED_ITEMS && array_read_run(array, 0, array->count, values, &ignored);
    for (int i = 0; few && i < array->count; i++) {
        text_add(&text, i ? ", " : " = ");
        repr_add_exact(&text, array->dtype->repr, values, i);
    }
    line_add(line, STYLE_PLAIN, text_string(&text));
    text_free(&text);
}

static void add_item(Line *line, const Graph *graph, const Attribute *attribute, int i) {
    switch (attribute->kind) {
    case ATTRIBUTE_INT:
        line_addf(line, STYLE_PLAIN, "%lld", (long long)attribute->ints[i]);
        break;
    case ATTRIBUTE_REAL:
        line_add(line, STYLE_PLAIN, number_shortest(attribute->reals[i], attribute->single).text);
        break;
    case ATTRIBUTE_TENSOR:
        add_constant(line, &attribute->tensors[i]);
        break;
    case ATTRIBUTE_BLOCK:
        line_addf(line, STYLE_DIM, "graph of %s",
                  number_counted(graph->blocks.items[attribute->blocks[i]].ops.count, "op").text);
        break;
    default:
        line_addf(line, STYLE_PLAIN, attribute->kind == ATTRIBUTE_TEXT ? "\"%.200s\"" : "@%s",
                  attribute->texts[i]);
    }
}

void describe_attribute(Line *line, const Graph *graph, const Attribute *attribute) {
    line_add(line, STYLE_DIM, attribute->is_list ? "[" : "");
    for (int i = 0; i < MIN(attribute->count, LISTED_ITEMS); i++) {
        line_add(line, STYLE_DIM, i ? ", " : "");
        add_item(line, graph, attribute, i);
    }
    if (attribute->count > LISTED_ITEMS)
        line_addf(line, STYLE_DIM, ", … %s in all", number_grouped(attribute->count).text);
    line_add(line, STYLE_DIM, attribute->is_list ? "]" : "");
}

static void add_operands(Line *line, const Subject *subject, Indices values) {
    for (int i = 0; i < values.count; i++) {
        line_add(line, STYLE_DIM, i ? ", " : "");
        describe_operand(line, subject, values.items[i]);
    }
}

const char *op_add_short_type(Text *text, const Op *op) {
    const char *type = op->type + (text_starts(op->type, "aten.") ? strlen("aten.") : 0);
    text_append(text, type, strlen(type) - (text_ends(type, ".default") ? strlen(".default") : 0));
    return text_string(text);
}

void describe_op_type(Line *line, const Op *op) {
    if (!op->domain) {
        line_add(line, STYLE_TYPE, op->type);
        return;
    }
    Text type = {0};
    line_add(line, STYLE_TYPE, op_add_short_type(&type, op));
    text_free(&type);
}

void describe_instruction(Line *line, const Subject *subject, int index, bool attributes) {
    const Graph *graph = subject->model->graph;
    const Op *op = &graph->ops.items[index];
    add_operands(line, subject, op->outputs);
    line_add(line, STYLE_DIM, op->outputs.count ? " <= " : "() <= ");
    describe_op_type(line, op);
    line_add(line, STYLE_DIM, "(");
    add_operands(line, subject, op->inputs);
    for (int i = 0; attributes && i < op->attribute_count; i++) {
        line_addf(line, STYLE_DIM, "%s%s=", i || op->inputs.count ? ", " : "",
                  op->attributes[i].name);
        describe_attribute(line, graph, &op->attributes[i]);
    }
    line_add(line, STYLE_DIM, ")");
}

void describe_op_reference(Line *line, const Graph *graph, int op) {
    line_addf(line, STYLE_DIM, "%d ", op);
    describe_op_type(line, &graph->ops.items[op]);
}

static void add_type_words(Text *text, const ValueType *type) {
    text_add(text, " ");
    text_add(text, dtype_name(type->dtype));
    text_add(text, " ");
    value_type_add_dims(text, type, "[]");
}

void target_add_keywords(Outline *outline, int node, Text *text) {
    Target target = outline_target(outline, node);
    if (target.kind == TARGET_VALUE)
        add_type_words(text, type_of_value(outline->subject, target.index));
    if (target.kind != TARGET_OP)
        return;
    const Op *op = &graph_of(outline)->ops.items[target.index];
    text_add(text, " ");
    text_add(text, op->type);
    for (int i = 0; i < op->outputs.count; i++)
        if (op->outputs.items[i] != NONE) {
            text_add(text, " ");
            text_add(text, graph_of(outline)->values.items[op->outputs.items[i]].name);
            add_type_words(text, type_of_value(outline->subject, op->outputs.items[i]));
        }
}

#include "report/graph/trace.h"

#include "base/nearest.h"
#include "base/number.h"
#include "report/describe.h"
#include "report/graph/json.h"
#include "report/graph/ops.h"

/* `ref` is the value. `aux` is the node that a reference repeats, or true for an op of which some
 * input was left out. */
enum { NODE_OP, NODE_REFERENCE, NODE_PARAM, NODE_INPUT, NODE_TMP, NODE_UNDEFINED };

enum { SHORTEST_NAME = 20 }; /* on a screen, where names give way to shapes */

static const struct {
    const char *word;
    Style style;
} leaves[] = {
    [NODE_PARAM] = {"Param", STYLE_DTYPE},
    [NODE_INPUT] = {"Input", STYLE_DTYPE},
    [NODE_TMP] = {"TMP", STYLE_DIM},
    [NODE_UNDEFINED] = {"Undefined", STYLE_ERROR},
};

typedef struct {
    Outline outline;
    TraceOptions options;
    int64_t left_out;
} Trace;

bool trace_find_value(const Model *model, const char *name, int *value, Error *error) {
    const Graph *graph = model->graph;
    for (int block = 0; block < graph->blocks.count; block++)
        if ((*value = graph_find_own_value(graph, block, name, strlen(name))) != NONE)
            return true;
    for (const Op *op = graph->ops.items; op < vec_end(&graph->ops); op++)
        if (text_equal(op->name, name) && op->outputs.count &&
            (*value = op->outputs.items[0]) != NONE)
            return true;
    Nearest nearest = {.wanted = name};
    for (int i = 0; i < graph->values.count; i++)
        nearest_consider(&nearest, graph->values.items[i].name);
    return nearest_fail(&nearest, model->source, "value", error);
}

static int kind_of(const Graph *graph, const Value *value) {
    if (value->tensor != NONE)
        return NODE_PARAM;
    if (value->producer != NONE)
        return text_equal(graph->ops.items[value->producer].type, "Constant") ? NODE_TMP : NODE_OP;
    if (value->role == VALUE_INPUT)
        return NODE_INPUT;
    return value->role == VALUE_DANGLING ? NODE_UNDEFINED : NODE_TMP;
}

typedef struct {
    int op, next_need;
    bool shown;
} Pending;

typedef struct {
    Trace *trace;
    int *first_nodes; /* by op: 1 + the node that descended it */
    VEC(Pending) stack;
} Walk;

static void visit(Walk *walk, int index) {
    Outline *outline = &walk->trace->outline;
    const Value *value = &graph_of(outline)->values.items[index];
    int kind = kind_of(graph_of(outline), value);
    int first = kind == NODE_OP ? walk->first_nodes[value->producer] : 0;
    bool shown = outline->nodes.count < walk->trace->options.max_count;
    walk->trace->left_out += !shown;
    if (!shown && walk->stack.count && vec_last(&walk->stack)->shown)
        outline->nodes.items[outline->building].aux = true;
    if (kind == NODE_OP && !first) {
        walk->first_nodes[value->producer] = 1 + outline->nodes.count;
        vec_push(&walk->stack, {value->producer, 0, shown});
        if (shown)
            outline_begin(outline, NODE_OP, index, 0, true);
    } else if (shown) {
        outline_add(outline, first ? NODE_REFERENCE : kind, index, first - 1);
    }
}

static void descend(Walk *walk, int value) {
    if (value != NONE)
        visit(walk, value);
    while (walk->stack.count) {
        Pending *top = vec_last(&walk->stack);
        const Op *op = &graph_of(&walk->trace->outline)->ops.items[top->op];
        if (top->next_need < op_need_count(op)) {
            int need = op_need(op, top->next_need++);
            if (need != NONE)
                visit(walk, need);
            continue;
        }
        if (top->shown)
            outline_end(&walk->trace->outline);
        walk->stack.count--;
    }
}

static void add_line(Outline *outline, int index, Line *line) {
    const TraceOptions *options = &((Trace *)outline)->options;
    const Node *node = &outline->nodes.items[index];
    const Value *value = &graph_of(outline)->values.items[node->ref];
    const ValueType *type = type_of_value(outline->subject, node->ref);
    outline_add_branches(outline, index, (int)options->indent_width, line);
    if (node->kind == NODE_OP) {
        const Op *op = &graph_of(outline)->ops.items[value->producer];
        line_add(line, STYLE_DIM, "Op:");
        describe_op_type(line, op);
        if (!options->no_device)
            line_addf(line, STYLE_DIM, "{%s}", device_of_op(op));
    } else if (node->kind == NODE_REFERENCE) {
        line_add(line, STYLE_ACCENT, "↑");
    } else {
        line_addf(line, leaves[node->kind].style, "<%s:%s>", leaves[node->kind].word,
                  dtype_name(type->dtype));
    }
    Text dims = {0};
    value_type_add_dims(&dims, type, "()");
    int room = outline->width - line->width - text_columns(text_string(&dims)) - 2;
    line_space(line, 1);
    line_add_tail(line, STYLE_PLAIN, value->name,
                  outline->width ? MAX(room, SHORTEST_NAME) : INT32_MAX);
    line_space(line, 1);
    line_add(line, STYLE_SHAPE, type->rank == NONE ? "(?)" : text_string(&dims));
    line_add(line, STYLE_DIM, node->kind == NODE_REFERENCE ? " see above" : "");
    text_free(&dims);
}

static void add_name(Outline *outline, int node, Text *text) {
    text_add(text, graph_of(outline)->values.items[outline->nodes.items[node].ref].name);
}

static Target target_of(Outline *outline, int index) {
    const Node *node = &outline->nodes.items[index];
    const Value *value = &graph_of(outline)->values.items[node->ref];
    if (node->kind == NODE_PARAM)
        return TARGET(TENSOR, value->tensor);
    return value->producer == NONE ? TARGET(VALUE, node->ref) : TARGET(OP, value->producer);
}

static bool is_cut(Outline *outline, int node) {
    return outline->nodes.items[node].aux;
}

static void add_foot(Outline *outline, Line *line) {
    int64_t left_out = ((Trace *)outline)->left_out;
    if (left_out)
        line_addf(line, STYLE_DIM, "… %s", number_counted(left_out, "more value").text);
}

Outline *trace_new(const Subject *subject, int value, const TraceOptions *options) {
    static const OutlineOps ops = {.line = add_line,
                                   .name = add_name,
                                   .keywords = target_add_keywords,
                                   .target = target_of,
                                   .is_cut = is_cut,
                                   .foot = add_foot};
    const Graph *graph = subject->model->graph;
    Trace *trace = outline_new(sizeof *trace, &ops, subject);
    trace->options = *options;
    Walk walk = {.trace = trace, .first_nodes = mem_array(int, graph->ops.count)};
    Indices roots = value == NONE ? graph->blocks.items[MAIN_BLOCK].outputs : (Indices){&value, 1};
    for (int i = 0; i < roots.count; i++)
        descend(&walk, roots.items[i]);
    free(walk.first_nodes);
    vec_free(&walk.stack);
    outline_refresh(&trace->outline);
    return &trace->outline;
}

void trace_to_json(JsonWriter *writer, Outline *outline) {
    static const char *const kinds[] = {"op", "reference", "param", "input", "tmp", "undefined"};
    const Graph *graph = graph_of(outline);
    json_begin_object(writer, NULL);
    json_begin_array(writer, "nodes");
    for (int i = 0; i < outline->nodes.count; i++) {
        const Node *node = &outline->nodes.items[i];
        const Value *value = &graph->values.items[node->ref];
        const ValueType *type = type_of_value(outline->subject, node->ref);
        cJSON *json = cJSON_CreateObject();
        json_add_text(json, "kind", kinds[node->kind]);
        json_add_text(json, "name", value->name);
        json_add_text(json, "type",
                      value->producer == NONE ? NULL : graph->ops.items[value->producer].type);
        json_add(json, "dtype", dtype_to_json(type->dtype));
        json_add(json, "shape", dims_to_json(type));
        json_add_text(json, "device", device_of_value(outline->subject->model, node->ref));
        json_add_int(json, "depth", node->depth);
        json_add(json, "parent", int_or_null(node->parent));
        if (node->kind == NODE_REFERENCE)
            json_add_int(json, "repeats", node->aux);
        json_write(writer, NULL, json);
    }
    json_end(writer);
    json_write(writer, "remaining", json_new_int(((Trace *)outline)->left_out));
    json_end(writer);
}

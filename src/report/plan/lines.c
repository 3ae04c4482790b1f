/* How the segments, ops and modules of a plan read. */
#include "base/number.h"
#include "report/describe.h"
#include "report/graph/ops.h"
#include "report/plan/nodes.h"

static void add_numbers(Line *line, const char *label, const IntVec *numbers) {
    line_add(line, STYLE_DIM, label);
    line_add(line, STYLE_PLAIN, numbers->count ? "" : "none");
    for (int i = 0; i < numbers->count; i++)
        line_addf(line, STYLE_PLAIN, "%s%d", i ? ", " : "", numbers->items[i]);
}

static void line_of_segment(const PlanReport *report, const Node *node, Line *line) {
    const Plan *plan = report->plan;
    const PlanSegment *segment = &plan->segments.items[node->ref];
    line_addf(line, STYLE_BOLD, "Chunk %d  ", node->ref);
    line_add(line, STYLE_ACCENT, plan->devices.items[segment->device].name);
    line_add_fact(line, STYLE_PLAIN, "%s in %s", number_counted(segment->ops.count, "op").text,
                  number_counted(segment->layer_count, "layer").text);
    if (segment->bytes_in || segment->lower_bound)
        line_add_fact(line, STYLE_PLAIN, "receives %s%s", segment->lower_bound ? "≥ " : "",
                      number_bytes(segment->bytes_in).text);
    line_add_fact(line, segment->makes_output ? STYLE_PLAIN : STYLE_DIM,
                  segment->makes_output ? "output" : "no output");
    line_add_fact(line, segment->needs_fence ? STYLE_WARNING : STYLE_DIM,
                  segment->needs_fence ? "fence" : "no fence");
}

static void line_of_segment_links(const PlanReport *report, const Node *node, Line *line) {
    const Plan *plan = report->plan;
    const PlanSegment *segment = &plan->segments.items[node->ref];
    add_numbers(line, "predecessors ", &segment->predecessors);
    add_numbers(line, " · dependents ", &segment->dependents);
    line_add(line, STYLE_DIM, " · initial dependency count ");
    line_addf(line, STYLE_PLAIN, "%d", segment->predecessors.count);
}

static void line_of_layer(const PlanReport *report, const Node *node, Line *line) {
    (void)report;
    line_addf(line, STYLE_DIM, node->aux > 1 ? "Layer %d  %d ops side by side" : "Layer %d",
              node->ref, node->aux);
}

static void add_module_name(Line *line, const Model *model, int index) {
    line_add(line, STYLE_PLAIN, index == ROOT_MODULE ? "(root)" : "");
    describe_module_path(line, STYLE_PLAIN, model, index, INT32_MAX);
    line_add(line, STYLE_DIM, model_module(model, index)->type ? ": " : "");
    describe_type(line, model_module(model, index));
}

static void line_of_op(const PlanReport *report, const Node *node, Line *line) {
    const Plan *plan = report->plan;
    line_addf(line, STYLE_BOLD, "Op %d  ", node->ref);
    add_module_name(line, plan->model, plan->model->graph->ops.items[node->ref].module);
    line_space(line, 2);
    describe_instruction(line, report->page.outline.subject, node->ref, true);
}

static void line_of_port(const PlanReport *report, const Node *node, Line *line) {
    const Plan *plan = report->plan;
    static const char *const origins[] = {"not defined", "a graph input", "a weight", "a constant"};
    const Graph *graph = plan->model->graph;
    const Value *value = &graph->values.items[node->ref];
    int device = plan->value_devices[node->ref];
    line_addf(line, STYLE_DIM, "%-4s%d ", node->kind == NODE_IN ? "in" : "out", node->ref);
    line_add(line, STYLE_PLAIN, value->name);
    line_space(line, 2);
    describe_value_type(line, type_of_value(report->page.outline.subject, node->ref));
    line_add_fact(line, STYLE_PLAIN, "%s", plan->devices.items[device].name);
    if (node->kind == NODE_IN && value->producer != NONE) {
        line_add_fact(line, STYLE_DIM, "from ");
        describe_op_reference(line, graph, value->producer);
    } else if (node->kind == NODE_IN && value->role != VALUE_RESULT) {
        line_add_fact(line, STYLE_DIM, "%s", origins[value->role]);
    }
    for (int i = 0; node->kind == NODE_OUT && i < MIN(value->consumer_count, LISTED); i++) {
        line_add(line, STYLE_DIM, i ? ", " : " · to ");
        describe_op_reference(line, graph, value->consumers[i]);
    }
    if (node->kind == NODE_OUT && value->consumer_count > LISTED)
        line_addf(line, STYLE_DIM, " and %d more", value->consumer_count - LISTED);
    if (node->kind == NODE_OUT && value->is_output)
        line_add_fact(line, STYLE_ACCENT, "a graph output");
    if (node->kind == NODE_IN && device != plan->op_devices[node->aux]) {
        bool lower_bound = false;
        int64_t bytes =
            cost_value_bytes(type_of_value(report->page.outline.subject, node->ref), &lower_bound);
        line_add_fact(line, STYLE_WARNING, "crosses devices: ");
        describe_bounded_bytes(line, STYLE_WARNING, bytes, lower_bound);
    }
}

static void line_of_module(const PlanReport *report, const Node *node, Line *line) {
    const Plan *plan = report->plan;
    const char *config = model_module(plan->model, node->ref)->config;
    add_module_name(line, plan->model, node->ref);
    if (config)
        line_addf(line, STYLE_DIM, "(%s)", config);
}

static void line_of_link(const PlanReport *report, const Node *node, Line *line) {
    const Plan *plan = report->plan;
    const Connection *connection = &plan->connections.items[node->ref / 2];
    bool leaving = node->ref % 2;
    int other = leaving ? connection->to : connection->from;
    line_addf(line, STYLE_DIM, leaving ? "out %d → " : "in  %d ← ",
              leaving ? connection->from_port : connection->to_port);
    if (other == NONE) {
        line_addf(line, STYLE_ACCENT, "none: the graph's %s ", leaving ? "output" : "input");
        line_add(line, STYLE_PLAIN, plan->model->graph->values.items[connection->value].name);
        return;
    }
    add_module_name(line, plan->model, other);
    line_addf(line, STYLE_DIM, ", port %d", leaving ? connection->to_port : connection->from_port);
}

static void line_of_tensor(const PlanReport *report, const Node *node, Line *line) {
    const Plan *plan = report->plan;
    const Tensor *tensor = model_tensor(plan->model, node->ref);
    line_add(line, STYLE_PLAIN, tensor->label);
    line_space(line, 2);
    describe_array(line, tensor_form(tensor));
    line_add_fact(line, STYLE_PLAIN, "%s",
                  tensor_is_sized(tensor) ? number_bytes(tensor_bytes(tensor)).text : "?");
    line_add_fact(line, STYLE_PLAIN, "%s",
                  plan->devices.items[plan->tensor_devices[node->ref]].name);
    if (tensor->tied_to != NONE)
        line_add_fact(line, STYLE_DIM, "tied");
}

void plan_line(Outline *outline, int index, Line *line) {
    static void (*const makers[])(const PlanReport *, const Node *, Line *) = {
        [NODE_SEGMENT] = line_of_segment, [NODE_SEGMENT_LINKS] = line_of_segment_links,
        [NODE_LAYER] = line_of_layer,     [NODE_OP] = line_of_op,
        [NODE_IN] = line_of_port,         [NODE_OUT] = line_of_port,
        [NODE_MODULE] = line_of_module,   [NODE_LINK] = line_of_link,
        [NODE_TENSOR] = line_of_tensor};
    const Node *node = &outline->nodes.items[index];
    outline_add_indent(outline, index, line);
    if (node->kind == NODE_PAGE)
        page_line(outline, index, line);
    else
        makers[node->kind]((const PlanReport *)outline, node, line);
}

/* The details of an op or a value. Each edge is a link. */
#include "analysis/graph/plumbing.h"
#include "base/number.h"
#include "report/describe.h"
#include "report/details/details.h"
#include "report/graph/ops.h"

enum { INDENT = 5, FACT_COLUMNS = 15 };

static void add_neighbour(Page *page, const char *relation, int op, int width) {
    const Model *model = page->outline.subject->model;
    Line *line = page_add_link(page, TARGET(OP, op));
    line_space(line, INDENT);
    line_add(line, STYLE_DIM, relation);
    describe_op_reference(line, model->graph, op);
    line_space(line, 2);
    if (width - line->width > 8)
        describe_module_path(line, STYLE_DIM, model, model->graph->ops.items[op].module, width);
}

static void add_consumers(Page *page, const Value *value, int width, int most) {
    int shown = value->consumer_count > most + 1 ? most : value->consumer_count;
    for (int i = 0; i < shown; i++)
        add_neighbour(page, "to ", value->consumers[i], width);
    if (shown < value->consumer_count)
        line_addf(page_add_field(page, "", INDENT), STYLE_DIM, "and %s more",
                  number_grouped(value->consumer_count - shown).text);
}

static void add_value(Page *page, const char *label, int index, int width) {
    static const char *const roles[] = {[VALUE_DANGLING] = "not defined",
                                        [VALUE_INPUT] = "input",
                                        [VALUE_WEIGHT] = "weight",
                                        [VALUE_DETACHED] = "constant"};
    const Subject *subject = page->outline.subject;
    const Graph *graph = subject->model->graph;
    const Value *value = &graph->values.items[index];
    int weight = value_weight(graph, index);
    Target target = weight == NONE ? TARGET(VALUE, index) : TARGET(TENSOR, weight);
    Line *line = page_add_link(page, target);
    line_addf(line, STYLE_DIM, "%-*s", INDENT, label);
    line_add_tail(line, STYLE_PLAIN, value->name, width - INDENT);
    line = page_add_link(page, target);
    line_space(line, INDENT);
    describe_value_type_by(line, type_of_value(subject, index), width);
    if (line->width + FACT_COLUMNS > width) {
        line = page_add_link(page, target);
        line_space(line, INDENT);
    }
    line_add(line, STYLE_DIM, line->width > INDENT ? " · " : "");
    line_add(line, STYLE_PLAIN, device_of_value(subject->model, index));
    if (weight != NONE || value->role != VALUE_RESULT)
        line_add_fact(line, value->role == VALUE_DANGLING ? STYLE_ERROR : STYLE_ACCENT, "%s",
                      roles[weight != NONE ? VALUE_WEIGHT : value->role]);
    if (value->is_output)
        line_add_fact(line, STYLE_ACCENT, "output");
}

static void add_heading(Page *page, int index, int width) {
    const Subject *subject = page->outline.subject;
    const Graph *graph = subject->model->graph;
    const Op *op = &graph->ops.items[index];
    Line *line = page_add(page);
    line_addf(line, STYLE_BOLD, "Op %d  ", index);
    line_add(line, STYLE_TYPE, op->type);
    if (op->domain && !text_starts(op->type, op->domain))
        line_add_fact(line, STYLE_DIM, "%s", op->domain);
    line_add_fact(line, STYLE_PLAIN, "%s", device_of_op(op));
    if (op->backward)
        line_add_fact(line, STYLE_WARNING, "backward");
    page_add_wrapped(page, STYLE_PLAIN, op->name, width);
    if (op->module != ROOT_MODULE) {
        line = page_add_link(page, TARGET(MODULE, op->module));
        line_add(line, STYLE_DIM, "in ");
        describe_module_path(line, STYLE_PLAIN, subject->model, op->module, width);
    }
    if (op->place)
        line_add_tail(page_add_field(page, "at", 3), STYLE_PLAIN, op->place, width - 3);
    if (op->function != NONE)
        line_addf(page_add(page), STYLE_DIM, "a function of %s",
                  number_counted(graph->blocks.items[op->function].ops.count, "op").text);
    if (subject->costs) {
        Cost cost = subject->costs->ops[index];
        describe_cost(page_add(page), cost);
        if (cost.waits)
            describe_waits(page_add(page), subject, cost, INT32_MAX);
    }
}

void details_add_op(Page *page, int index, int width, int rows) {
    const Graph *graph = graph_of(&page->outline);
    const Op *op = &graph->ops.items[index];
    add_heading(page, index, width);
    if (op->attribute_count)
        page_add(page);
    for (int i = 0; i < op->attribute_count && page->entries.count < rows; i++)
        describe_attribute(page_add_field(page, op->attributes[i].name, 14), graph,
                           &op->attributes[i]);
    page_add(page);
    for (int i = 0; i < op_need_count(op) && page->entries.count < rows; i++) {
        int input = op_need(op, i);
        if (input == NONE)
            continue;
        add_value(page, i < op->inputs.count ? "in" : "uses", input, width);
        if (graph->values.items[input].producer != NONE && value_weight(graph, input) == NONE)
            add_neighbour(page, "from ", graph->values.items[input].producer, width);
    }
    for (int i = 0; i < op->outputs.count && page->entries.count < rows; i++)
        if (op->outputs.items[i] != NONE) {
            add_value(page, "out", op->outputs.items[i], width);
            add_consumers(page, &graph->values.items[op->outputs.items[i]], width,
                          MAX((rows - page->entries.count) / (op->outputs.count - i) - 1, 1));
        }
}

void details_add_value(Page *page, int index, int width, int rows) {
    const Value *value = &graph_of(&page->outline)->values.items[index];
    line_addf(page_add(page), STYLE_BOLD, "Value %d", index);
    page_add(page);
    add_value(page, "", index, width);
    if (value->producer != NONE)
        add_neighbour(page, "from ", value->producer, width);
    add_consumers(page, value, width, MAX(rows - page->entries.count - 1, 1));
}

#include "report/plan.h"

#include "base/number.h"
#include "report/describe.h"
#include "report/ops.h"
#include "report/plan_summary.h"

enum { LISTED = 8 };

/* `ref` is a chunk, a chunk's layer (`aux`), an op, a value that the op `aux` uses or makes,
 * a module, a link (see ModuleLinks) or a tensor. */
enum {
    NODE_PAGE,
    NODE_CHUNK,
    NODE_CHUNK_LINKS,
    NODE_LAYER,
    NODE_OP,
    NODE_IN,
    NODE_OUT,
    NODE_MODULE,
    NODE_LINK,
    NODE_TENSOR
};

typedef struct {
    Page page;
    Plan *plan;
} PlanReport;

ModuleLinks module_links(Arena *arena, const Plan *plan) {
    ModuleLinks links = {arena_array(arena, int, plan->model->modules.count),
                         arena_array(arena, int, 2 * (size_t)plan->connections.count)};
    for (int i = 0; i < plan->model->modules.count; i++)
        links.first[i] = NONE;
    for (int leaving = 1; leaving >= 0; leaving--)
        for (int i = plan->connections.count - 1; i >= 0; i--) {
            int module = leaving ? plan->connections.items[i].from : plan->connections.items[i].to;
            if (module != NONE) {
                links.next[2 * i + leaving] = links.first[module];
                links.first[module] = 2 * i + leaving;
            }
        }
    return links;
}

static void add_ports(Outline *outline, int kind, int op, Indices values) {
    for (int i = 0; i < values.count; i++)
        if (values.items[i] != NONE)
            outline_add(outline, kind, values.items[i], op);
}

static void add_chunk(Outline *outline, const Plan *plan, int index, bool open) {
    const IntVec *ops = &plan->chunks.items[index].ops;
    outline_begin(outline, NODE_CHUNK, index, 0, open);
    outline_add(outline, NODE_CHUNK_LINKS, index, 0);
    for (int i = 0, end = 0; i < ops->count;) {
        int layer = plan->op_layers[ops->items[i]];
        while (end < ops->count && plan->op_layers[ops->items[end]] == layer)
            end++;
        outline_begin(outline, NODE_LAYER, layer, end - i, true);
        for (; i < end; i++) {
            const Op *op = &graph_of(outline)->ops.items[ops->items[i]];
            outline_begin(outline, NODE_OP, ops->items[i], 0, open);
            add_ports(outline, NODE_IN, ops->items[i], op->inputs);
            add_ports(outline, NODE_IN, ops->items[i], op->captures);
            add_ports(outline, NODE_OUT, ops->items[i], op->outputs);
            outline_end(outline);
        }
        outline_end(outline);
    }
    outline_end(outline);
}

static void add_modules(Outline *outline, const ModuleLinks *links, int index, bool open) {
    const Model *model = outline->subject->model;
    const Module *module = &model->modules.items[index];
    if (module->own > module->first || links->first[index] != NONE) {
        outline_begin(outline, NODE_MODULE, index, 0, open);
        for (int link = links->first[index]; link != NONE; link = links->next[link])
            outline_add(outline, NODE_LINK, link, 0);
        for (int at = module->first; at < module->own; at++)
            if (model->tensors.items[model->order[at]].piece_of == NONE)
                outline_add(outline, NODE_TENSOR, model->order[at], 0);
        outline_end(outline);
    }
    for (int i = 0; i < module->child_count; i++)
        add_modules(outline, links, module->children[i], open);
}

static void add_details(PlanReport *report, PlanForm form) {
    bool open = form == PLAN_FULL;
    Outline *outline = &report->page.outline;
    Plan *plan = report->plan;
    if (plan->model->graph) {
        line_add(page_begin(&report->page, true), STYLE_BOLD,
                 number_counted(plan->chunks.count, "chunk").text);
        for (int i = 0; i < plan->chunks.count; i++)
            add_chunk(outline, plan, i, open);
        outline_end(outline);
    }
    if (form == PLAN_BRIEF)
        return;
    ModuleLinks links = module_links(&plan->arena, plan);
    line_add(page_begin(&report->page, open), STYLE_BOLD, "Modules");
    add_modules(outline, &links, ROOT_MODULE, open);
    outline_end(outline);
}

static void add_numbers(Line *line, const char *label, const IntVec *numbers) {
    line_add(line, STYLE_DIM, label);
    line_add(line, STYLE_PLAIN, numbers->count ? "" : "none");
    for (int i = 0; i < numbers->count; i++)
        line_addf(line, STYLE_PLAIN, "%s%d", i ? ", " : "", numbers->items[i]);
}

static void line_of_chunk(const Plan *plan, const Subject *subject, const Node *node, Line *line) {
    const PlanChunk *chunk = &plan->chunks.items[node->ref];
    (void)subject;
    line_addf(line, STYLE_BOLD, "Chunk %d  ", node->ref);
    line_add(line, STYLE_ACCENT, plan->devices.items[chunk->device].name);
    line_add_fact(line, STYLE_PLAIN, "%s in %s", number_counted(chunk->ops.count, "op").text,
                  number_counted(chunk->layer_count, "layer").text);
    if (chunk->bytes_in || chunk->lower_bound)
        line_add_fact(line, STYLE_PLAIN, "receives %s%s", chunk->lower_bound ? "≥ " : "",
                      number_bytes(chunk->bytes_in).text);
    line_add_fact(line, chunk->makes_output ? STYLE_PLAIN : STYLE_DIM,
                  chunk->makes_output ? "output" : "no output");
    line_add_fact(line, chunk->needs_fence ? STYLE_WARNING : STYLE_DIM,
                  chunk->needs_fence ? "fence" : "no fence");
}

static void line_of_chunk_links(const Plan *plan, const Subject *subject, const Node *node,
                                Line *line) {
    const PlanChunk *chunk = &plan->chunks.items[node->ref];
    (void)subject;
    add_numbers(line, "predecessors ", &chunk->predecessors);
    add_numbers(line, " · dependents ", &chunk->dependents);
    line_add(line, STYLE_DIM, " · initial dependency count ");
    line_addf(line, STYLE_PLAIN, "%d", chunk->predecessors.count);
}

static void line_of_layer(const Plan *plan, const Subject *subject, const Node *node, Line *line) {
    (void)plan;
    (void)subject;
    line_addf(line, STYLE_DIM, node->aux > 1 ? "Layer %d  %d ops side by side" : "Layer %d",
              node->ref, node->aux);
}

static void add_module_name(Line *line, const Model *model, int index) {
    Text path = {0};
    model_add_path(&path, model, ROOT_MODULE, index);
    line_add(line, STYLE_PLAIN, index == ROOT_MODULE ? "(root)" : text_string(&path));
    line_add(line, STYLE_DIM, model->modules.items[index].type ? ": " : "");
    describe_type(line, &model->modules.items[index]);
    text_free(&path);
}

static void line_of_op(const Plan *plan, const Subject *subject, const Node *node, Line *line) {
    line_addf(line, STYLE_BOLD, "Op %d  ", node->ref);
    add_module_name(line, plan->model, plan->model->graph->ops.items[node->ref].module);
    line_space(line, 2);
    describe_instruction(line, subject, node->ref, true);
}

static void line_of_port(const Plan *plan, const Subject *subject, const Node *node, Line *line) {
    static const char *const origins[] = {"not defined", "a graph input", "a weight", "a constant"};
    const Graph *graph = plan->model->graph;
    const Value *value = &graph->values.items[node->ref];
    int device = plan->value_devices[node->ref];
    line_addf(line, STYLE_DIM, "%-4s%d ", node->kind == NODE_IN ? "in" : "out", node->ref);
    line_add(line, STYLE_PLAIN, value->name);
    line_space(line, 2);
    describe_value_type(line, type_of_value(subject, node->ref));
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
        int64_t bytes = cost_value_bytes(type_of_value(subject, node->ref), &lower_bound);
        line_add_fact(line, STYLE_WARNING, "crosses devices: ");
        describe_bounded_bytes(line, STYLE_WARNING, bytes, lower_bound);
    }
}

static void line_of_module(const Plan *plan, const Subject *subject, const Node *node, Line *line) {
    const char *config = plan->model->modules.items[node->ref].config;
    (void)subject;
    add_module_name(line, plan->model, node->ref);
    if (config)
        line_addf(line, STYLE_DIM, "(%s)", config);
}

static void line_of_link(const Plan *plan, const Subject *subject, const Node *node, Line *line) {
    const Connection *connection = &plan->connections.items[node->ref / 2];
    bool leaving = node->ref % 2;
    int other = leaving ? connection->to : connection->from;
    (void)subject;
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

static void line_of_tensor(const Plan *plan, const Subject *subject, const Node *node, Line *line) {
    const Tensor *tensor = &plan->model->tensors.items[node->ref];
    (void)subject;
    line_add(line, STYLE_PLAIN, tensor->label);
    line_space(line, 2);
    describe_array(line, &tensor->array);
    line_add_fact(line, STYLE_PLAIN, "%s",
                  tensor->array.rank == NONE ? "?" : number_bytes(tensor->bytes).text);
    line_add_fact(line, STYLE_PLAIN, "%s",
                  plan->devices.items[plan->tensor_devices[node->ref]].name);
    if (tensor->tied_to != NONE)
        line_add_fact(line, STYLE_DIM, "tied");
}

static void add_line(Outline *outline, int index, Line *line) {
    static void (*const makers[])(const Plan *, const Subject *, const Node *, Line *) = {
        [NODE_CHUNK] = line_of_chunk,   [NODE_CHUNK_LINKS] = line_of_chunk_links,
        [NODE_LAYER] = line_of_layer,   [NODE_OP] = line_of_op,
        [NODE_IN] = line_of_port,       [NODE_OUT] = line_of_port,
        [NODE_MODULE] = line_of_module, [NODE_LINK] = line_of_link,
        [NODE_TENSOR] = line_of_tensor};
    const Node *node = &outline->nodes.items[index];
    outline_add_indent(outline, index, line);
    if (node->kind == NODE_PAGE)
        page_line(outline, index, line);
    else
        makers[node->kind](((PlanReport *)outline)->plan, outline->subject, node, line);
}

static Target target_of(Outline *outline, int index) {
    static const TargetKind kinds[] = {[NODE_OP] = TARGET_OP,
                                       [NODE_IN] = TARGET_VALUE,
                                       [NODE_OUT] = TARGET_VALUE,
                                       [NODE_MODULE] = TARGET_MODULE,
                                       [NODE_TENSOR] = TARGET_TENSOR};
    const PlanReport *report = (const PlanReport *)outline;
    const Node *node = &outline->nodes.items[index];
    if (node->kind == NODE_PAGE)
        return report->page.entries.items[node->ref].target;
    if (node->kind == NODE_LINK)
        return TARGET(VALUE, report->plan->connections.items[node->ref / 2].value);
    return (Target){.kind = kinds[node->kind], .index = node->ref};
}

static void add_name(Outline *outline, int index, Text *text) {
    const Model *model = outline->subject->model;
    const Node *node = &outline->nodes.items[index];
    Target target = target_of(outline, index);
    if (target.kind == TARGET_OP)
        text_add(text, op_title(model->graph, &model->graph->ops.items[target.index]));
    else if (target.kind == TARGET_VALUE)
        text_add(text, model->graph->values.items[target.index].name);
    else if (target.kind == TARGET_TENSOR)
        text_add(text, model->tensors.items[target.index].path);
    else if (target.kind == TARGET_MODULE)
        model_add_path(text, model, ROOT_MODULE, target.index);
    else if (node->kind == NODE_PAGE)
        text_add(text, text_string(&((Page *)outline)->entries.items[node->ref].line.text));
    else if (node->kind != NODE_CHUNK_LINKS)
        text_addf(text, node->kind == NODE_CHUNK ? "Chunk %d" : "Layer %d", node->ref);
}

static void done(Outline *outline) {
    page_done(outline);
    plan_free(((PlanReport *)outline)->plan);
}

Outline *plan_outline_new(const Subject *subject, Plan *plan, PlanForm form) {
    static const OutlineOps ops = {.line = add_line,
                                   .name = add_name,
                                   .keywords = target_add_keywords,
                                   .target = target_of,
                                   .done = done};
    PlanReport *report = outline_new(sizeof *report, &ops, subject);
    Page *page = &report->page;
    report->plan = plan;
    if (form != PLAN_FULL) {
        plan_add_memory(page, plan);
        plan_add_totals(page, plan);
        plan_add_transfers(page, plan, plan->transfers.count <= LISTED);
        add_details(report, form);
    } else {
        add_details(report, form);
        plan_add_transfers(page, plan, true);
        plan_add_totals(page, plan);
        plan_add_memory(page, plan);
    }
    outline_refresh(&page->outline);
    return &page->outline;
}

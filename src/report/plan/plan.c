/* Which nodes the plan has. */
#include "base/number.h"
#include "report/graph/ops.h"
#include "report/plan/nodes.h"

enum { ROWS_IN_VIEW = 22 }; /* of a small terminal, above its prompt */

ModuleLinks module_links(Arena *arena, const Plan *plan) {
    ModuleLinks links = {arena_array(arena, int, model_module_count(plan->model)),
                         arena_array(arena, int, 2 * (size_t)plan->connections.count)};
    for (int i = 0; i < model_module_count(plan->model); i++)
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

static void add_segment(Outline *outline, const Plan *plan, int index, bool open) {
    const IntVec *ops = &plan->segments.items[index].ops;
    outline_begin(outline, NODE_SEGMENT, index, 0, open);
    outline_add(outline, NODE_SEGMENT_LINKS, index, 0);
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
    const Module *module = model_module(model, index);
    if (module->own > module->first || links->first[index] != NONE) {
        outline_begin(outline, NODE_MODULE, index, 0, open);
        for (int link = links->first[index]; link != NONE; link = links->next[link])
            outline_add(outline, NODE_LINK, link, 0);
        for (int at = module->first; at < module->own; at++)
            if (model_tensor(model, model->order[at])->piece_of == NONE)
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
    bool is_trivial = plan->answer && plan->segments.count == 1; /* it only hides the answer */
    if (plan->model->graph && plan->workload.split == SPLIT_LAYERS && !is_trivial) {
        page_begin_section(&report->page, number_counted(plan->segments.count, "chunk").text, true);
        for (int i = 0; i < plan->segments.count; i++)
            add_segment(outline, plan, i, open);
        outline_end(outline);
    }
    if (form == PLAN_BRIEF)
        return;
    ModuleLinks links = module_links(&plan->arena, plan);
    page_begin_section(&report->page, "Modules", open);
    add_modules(outline, &links, ROOT_MODULE, open);
    outline_end(outline);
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
        tensor_add_name(text, model_tensor(model, target.index));
    else if (target.kind == TARGET_MODULE)
        model_add_path(text, model, ROOT_MODULE, target.index);
    else if (node->kind == NODE_PAGE)
        text_add(text, text_string(&((Page *)outline)->entries.items[node->ref].line.text));
    else if (node->kind != NODE_SEGMENT_LINKS)
        text_addf(text, node->kind == NODE_SEGMENT ? "Chunk %d" : "Layer %d", node->ref);
}

static void done(Outline *outline) {
    page_done(outline);
    plan_free(((PlanReport *)outline)->plan);
}

static bool is_built(const Model *model) {
    return model->graph && model->graph->origin == ORIGIN_ARCHITECTURE;
}

PlanForm plan_usual_form(const Model *model, bool is_placed) {
    return is_built(model) && !is_placed ? PLAN_BRIEF : PLAN_FULL;
}

Outline *plan_outline_new(const Subject *subject, Plan *plan, PlanForm form) {
    static const OutlineOps ops = {.line = plan_line,
                                   .name = add_name,
                                   .keywords = target_add_keywords,
                                   .target = target_of,
                                   .done = done};
    PlanReport *report = outline_new(sizeof *report, &ops, subject);
    Page *page = &report->page;
    report->plan = plan;
    bool repeats_verdict = form == PLAN_FULL && plan->answer;
    repeats_verdict |= form == PLAN_BRIEF && (plan->answer || is_built(plan->model));
    if (plan->answer) {
        report->subject = plan_subject(subject, plan);
        page->outline.subject = &report->subject;
        form = PLAN_BRIEF;
    }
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
    if (repeats_verdict && page->outline.rows.count > ROWS_IN_VIEW) {
        plan_add_verdict(page, plan);
        outline_refresh(&page->outline);
    }
    return &page->outline;
}

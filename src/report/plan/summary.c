/* The parts of the plan that are short: memory, totals and transfers. */
#include "base/number.h"
#include "report/describe.h"
#include "report/graph/ops.h"
#include "report/plan/nodes.h"

enum { LABEL_COLUMNS = 10, BAR_COLUMNS = 16 };

void describe_bounded_bytes(Line *line, Style style, int64_t bytes, bool lower_bound) {
    line_addf(line, style, "%s%s", lower_bound ? "≥ " : "", number_bytes(bytes).text);
}

Subject plan_subject(const Subject *subject, const Plan *plan) {
    Subject own = *subject;
    if (plan->own_shapes) {
        own.shapes = plan->own_shapes;
        own.costs = plan->own_costs;
    }
    return own;
}

bool plan_uses_device(const Plan *plan, int index) {
    const PlanDevice *device = &plan->devices.items[index];
    bool used = index || plan->devices.count == 1 || plan_device_use(device) ||
                device->lower_bound || text_equal(device->capacity_source, "given");
    for (int i = 0; i < plan->segments.count && !used; i++)
        used = plan->segments.items[i].device == index;
    return used;
}

static void add_device(Page *page, const Plan *plan, const PlanDevice *device) {
    bool overflows = plan_device_overflows(device);
    Line *line = page_add(page);
    line_add(line, STYLE_BOLD, device->name);
    line_space(line, MAX(LABEL_COLUMNS - line->width, 1));
    describe_bounded_bytes(line, overflows ? STYLE_ERROR : STYLE_PLAIN, plan_device_use(device),
                           device->lower_bound);
    line_add(line, STYLE_DIM, " in use, ");
    line_add(line, STYLE_PLAIN,
             device->capacity == NONE ? "?" : number_bytes(device->capacity).text);
    line_add(line, STYLE_DIM, " available");
    if (device->capacity != NONE) {
        line_pad(line, 50);
        line_add(line, STYLE_DIM, "│");
        line_add_bar(line, overflows ? STYLE_ERROR : STYLE_GOOD,
                     (double)plan_device_use(device) / (double)MAX(device->capacity, 1),
                     BAR_COLUMNS);
        line_add(line, STYLE_DIM, "│");
    }
    line = page_add_field(page, "", LABEL_COLUMNS);
    line_addf(line, STYLE_DIM, "weights %s", number_bytes(device->usage.bytes[USE_WEIGHTS]).text);
    for (Use use = USE_WEIGHTS + 1; use <= USE_OPTIMIZER; use++)
        if (device->usage.bytes[use])
            line_add_fact(line, STYLE_DIM, "%s %s", use_names[use],
                          number_bytes(device->usage.bytes[use]).text);
    if (plan->model->graph) {
        line_add_fact(line, STYLE_DIM, "peak activations ");
        describe_bounded_bytes(line, STYLE_DIM, device->usage.bytes[USE_ACTIVATIONS],
                               device->lower_bound);
    }
    if (device->recorded_use != NONE)
        line_add_fact(line, STYLE_DIM, "%s recorded in use",
                      number_bytes(device->recorded_use).text);
    if (device->measured_peak != NONE)
        line_add_fact(line, STYLE_DIM, "measured peak %s",
                      number_bytes(device->measured_peak).text);
    if (text_equal(device->capacity_source, "this machine"))
        line_add_fact(line, STYLE_DIM, "this machine");
}

static void add_spread(Page *page, const Plan *plan) {
    Line *line = page_begin_section(page, "Placement", true);
    line_addf(line, STYLE_DIM, "  whole layers, spread by %s; the last match wins",
              plan->answer ? "memory" : "weight");
    for (int i = 0; i < plan->spread.count; i++)
        line_add(page_add(page), STYLE_PLAIN, plan->spread.items[i]);
    outline_end(&page->outline);
}

void plan_add_memory(Page *page, const Plan *plan) {
    if (plan->answer) {
        plan_add_answer(page, plan);
        if (plan->spread.count > 1)
            add_spread(page, plan);
        return;
    }
    if (plan->spread.count)
        add_spread(page, plan);
    if (plan->has_gradients) {
        plan_add_answer(page, plan);
        return;
    }
    page_begin_section(page, "Memory", true);
    for (int i = 0; i < plan->devices.count; i++)
        if (plan_uses_device(plan, i))
            add_device(page, plan, &plan->devices.items[i]);
    plan_add_verdict(page, plan);
    outline_end(&page->outline);
}

void plan_add_totals(Page *page, const Plan *plan) {
    const Subject *subject = page->outline.subject;
    const Block *main = plan->model->graph ? &plan->model->graph->blocks.items[MAIN_BLOCK] : NULL;
    PlanDevice all = plan_all_devices(plan);
    page_begin_section(page, "Totals", true);
    Line *line = page_add(page);
    line_add(line, STYLE_PLAIN, number_counted(model_totals(plan->model)->tensors, "tensor").text);
    if (main) {
        line_add_fact(line, STYLE_PLAIN, "%s", number_counted(main->ops.count, "op").text);
        line_add_fact(line, STYLE_PLAIN, "%s", number_counted(main->inputs.count, "input").text);
        line_add_fact(line, STYLE_PLAIN, "%s", number_counted(main->outputs.count, "output").text);
        line_add_fact(line, STYLE_PLAIN, "%s", number_counted(plan->stage_count, "stage").text);
        line = page_add(page);
        Cost cost = subject->costs->modules[ROOT_MODULE];
        line_addf(line, STYLE_PLAIN, "%s%s FLOPs", cost.flops_lower_bound ? "≥ " : "",
                  number_metric(cost.flops).text);
    }
    line_add_fact(line, STYLE_PLAIN, "%s%s of memory", all.lower_bound ? "≥ " : "",
                  number_bytes(plan_device_use(&all)).text);
    outline_end(&page->outline);
}

void plan_add_transfers(Page *page, const Plan *plan, bool open) {
    int64_t total = 0;
    bool bounded = false;
    for (int i = 0; i < plan->transfers.count; i++) {
        total = capped_add(total, plan->transfers.items[i].bytes);
        bounded |= plan->transfers.items[i].lower_bound;
    }
    if (!plan->transfers.count)
        return;
    Line *line = page_begin_section(page, "Crossing devices", open);
    line_addf(line, STYLE_PLAIN, "  %s, ", number_counted(plan->transfers.count, "value").text);
    describe_bounded_bytes(line, STYLE_PLAIN, total, bounded);
    for (int i = 0; i < plan->transfers.count; i++) {
        const Transfer *transfer = &plan->transfers.items[i];
        line = page_add_link(page, TARGET(VALUE, transfer->value));
        line_addf(line, STYLE_ACCENT, "%s → %s  ", plan->devices.items[transfer->from].name,
                  plan->devices.items[transfer->to].name);
        line_pad(line, 17);
        describe_bounded_bytes(line, STYLE_PLAIN, transfer->bytes, transfer->lower_bound);
        line_space(line, MAX(29 - line->width, 2));
        describe_operand(line, page->outline.subject, transfer->value);
    }
    outline_end(&page->outline);
}

/* Whether it fits. Nothing gets a bare "Fits" while a part is unknown. */
#include "base/number.h"
#include "report/describe.h"
#include "report/plan/nodes.h"

static void add_shortfall(Page *page, const Plan *plan, const PlanDevice *device) {
    bool has_only_weights = !plan->answer && !plan->model->graph && !plan->has_gradients;
    Line *line = page_add(page);
    line_addf(line, STYLE_ERROR, "Does not fit: %s is short by ", device->name);
    describe_bounded_bytes(line, STYLE_ERROR, plan_device_use(device) - device->capacity,
                           device->lower_bound && !has_only_weights);
    line_add(line, STYLE_ERROR, has_only_weights ? " for the weights alone" : "");
}

/* A workload's bars show each device that is short, so only the worst is named. */
static void add_shortfalls(Page *page, const Plan *plan) {
    const PlanDevice *worst = NULL;
    int count = 0;
    for (int i = 0; i < plan->devices.count; i++) {
        const PlanDevice *device = &plan->devices.items[i];
        if (!plan_device_overflows(device))
            continue;
        count++;
        if (!plan->answer)
            add_shortfall(page, plan, device);
        else if (!worst || plan_device_use(device) - device->capacity >
                               plan_device_use(worst) - worst->capacity)
            worst = device;
    }
    if (worst)
        add_shortfall(page, plan, worst);
    if (worst && count > 1)
        line_addf(&vec_last(&page->entries)->line, STYLE_ERROR, "; %d devices are over", count);
}

static void add_unknown_parts(Line *line, const Plan *plan) {
    line_add(line, STYLE_WARNING, "The lower bound fits; not fully known:");
    const char *separator = " ";
    for (int use = 0; use < USE_COUNT; use++)
        if (plan->unknown[use]) {
            line_addf(line, STYLE_WARNING, "%s%s", separator, use_title(use));
            separator = ", ";
        }
}

static void add_bound(Line *line, const Plan *plan) {
    bool lacks_context = plan->answer ? plan->answer->lacks_context : plan->unknown[USE_CACHE];
    if (lacks_context)
        line_addf(line, STYLE_WARNING, "The %s; %s --context (X on screen)",
                  plan->answer || plan->model->graph ? "lower bound fits" : "weights fit",
                  plan->unknown[USE_CACHE] ? "the KV cache needs" : "activations need");
    else if (plan->answer)
        add_unknown_parts(line, plan);
    else if (!plan->model->graph)
        line_add(line, STYLE_WARNING,
                 plan->has_gradients
                     ? "The lower bound fits; activations need a recorded step (R on screen)"
                     : "The weights fit; without a graph, activations are unknown");
    else
        line_add(line, STYLE_WARNING,
                 "The lower bound fits; some sizes are unknown, or need --dim (: on screen)");
}

/* The largest spike that has no room. */
static int64_t excess_spike(const Plan *plan) {
    int64_t spike = 0;
    for (int i = 0; i < plan->devices.count; i++) {
        const PlanDevice *device = &plan->devices.items[i];
        if (device->usage.spike > device->capacity - plan_device_use(device))
            spike = MAX(spike, device->usage.spike);
    }
    return spike;
}

static const PlanDevice *measured_over(const Plan *plan) {
    for (int i = 0; i < plan->devices.count; i++)
        if (plan->devices.items[i].measured_peak > plan->devices.items[i].capacity)
            return &plan->devices.items[i];
    return NULL;
}

void plan_describe_fitting(Line *line, const Plan *plan) {
    const char *unmeasured = NULL;
    for (int i = 0; i < plan->devices.count; i++)
        if (plan->devices.items[i].capacity == NONE)
            unmeasured = plan->devices.items[i].name;
    if (unmeasured)
        line_addf(line, STYLE_WARNING, "Whether it fits is unknown: %s has no capacity given",
                  unmeasured);
    else if (measured_over(plan))
        line_addf(line, STYLE_WARNING, "The plan fits, but not the peak that was measured on %s",
                  measured_over(plan)->name);
    else if (plan_all_devices(plan).lower_bound)
        add_bound(line, plan);
    else if (excess_spike(plan))
        line_addf(line, STYLE_WARNING,
                  "It fits, but not with the backward pass's spike of up to %s",
                  number_bytes(excess_spike(plan)).text);
    else if (plan->answer && plan->answer->caveat)
        line_addf(line, STYLE_WARNING, "Fits, but %s", plan->answer->caveat);
    else
        line_add(line, STYLE_GOOD, "Fits");
}

void plan_add_verdict(Page *page, const Plan *plan) {
    if (plan_fits(plan))
        plan_describe_fitting(page_add(page), plan);
    else
        add_shortfalls(page, plan);
    if (doubts_count(&plan->model->doubts, DOUBT_LEFT_OUT)) /* the others leave bytes as they are */
        describe_doubts(page_add(page), &plan->model->doubts, &(Totals){0}, "; ");
}

/* Several models against the same devices, a line each, for choosing one. */
#include "base/number.h"
#include "report/plan/nodes.h"

enum { NAME_COLUMNS = 21, SIZE_COLUMNS = 10 };

/* After the weights, the part that differs most between models. */
static Use second_use(const Workload *work) {
    return work->training ? USE_OPTIMIZER : USE_CACHE;
}

static int end_of_column(int column) {
    return NAME_COLUMNS + (column + 1) * SIZE_COLUMNS;
}

void plan_describe_columns(Line *line, const Workload *work) {
    const char *titles[] = {"weights", use_title(second_use(work)), "in all"};
    for (int i = 0; i < COUNT_OF(titles); i++)
        line_add_right(line, STYLE_DIM, titles[i], end_of_column(i));
}

bool plan_row_has_room_for(const char *name) {
    return text_columns(name) <= NAME_COLUMNS;
}

static void add_size(Line *line, int column, int64_t bytes, bool is_lower_bound) {
    Text text = {0};
    if (is_lower_bound && !bytes)
        text_add(&text, " ?");
    else
        text_addf(&text, " %s%s", is_lower_bound ? "≥" : "", number_bytes(bytes).text);
    line_add_right(line, STYLE_PLAIN, text.data, end_of_column(column));
    text_free(&text);
}

/* Another dtype is no remedy for a variant, since the other variants stand beside it. */
static const Remedy *first_remedy(const Plan *plan, bool is_variant) {
    for (int i = 0; plan->answer && i < plan->answer->remedies.count; i++) {
        const Remedy *remedy = &plan->answer->remedies.items[i];
        if (!is_variant || !strstr(remedy->flags, "--dtype"))
            return remedy;
    }
    return NULL;
}

void plan_describe_sizes(Line *line, const Plan *plan) {
    PlanDevice all = plan_all_devices(plan);
    Use uses[] = {USE_WEIGHTS, second_use(&plan->workload)};
    for (int i = 0; i < COUNT_OF(uses); i++)
        add_size(line, i, all.usage.bytes[uses[i]], plan->unknown[uses[i]]);
    add_size(line, COUNT_OF(uses), plan_device_use(&all), all.lower_bound);
}

void plan_describe_verdict(Line *line, const Plan *plan, bool is_variant) {
    const Remedy *remedy = first_remedy(plan, is_variant);
    if (plan_fits(plan))
        plan_describe_fitting(line, plan);
    else if (remedy)
        line_addf(line, STYLE_WARNING, "%s %s",
                  plan->answer->is_limit_unsure ? "May fit with" : "Needs", remedy->flags);
    else
        line_add(line, STYLE_ERROR, "Does not fit");
    const FitAnswer *answer = plan->answer;
    bool has_told_caveat = plan_fits(plan) && !plan_all_devices(plan).lower_bound;
    if (answer && !has_told_caveat && answer->model_context > 0 &&
        answer->context > answer->model_context)
        line_addf(line, STYLE_WARNING, "; made for only %s tokens",
                  number_grouped(answer->model_context).text);
}

/* The answer to "will it fit?": a stacked bar for each device, the verdict, and what it rests on.
 */
#include "base/number.h"
#include "report/describe.h"
#include "report/plan/nodes.h"

#include <math.h>

enum { NAME_COLUMNS = 10, BAR_COLUMNS = 38, SIZE_COLUMNS = 11, TEXT_COLUMNS = 72 };

/* Each has a glyph of its own, but for two that never meet, so that no colour is needed. */
static const struct {
    const char *glyph;
    Style style;
} looks[USE_COUNT] = {
    [USE_WEIGHTS] = {"█", STYLE_LANE},         [USE_CACHE] = {"▓", STYLE_LANE + 1},
    [USE_GRADIENTS] = {"▓", STYLE_LANE + 3},   [USE_OPTIMIZER] = {"▞", STYLE_LANE + 5},
    [USE_ACTIVATIONS] = {"▒", STYLE_LANE + 2}, [USE_RESERVE] = {"░", STYLE_DIM},
};

/* Devices that follow each other and are alike share a row. */
typedef struct {
    const PlanDevice *device;
    int count;
} Row;

typedef VEC(Row) Rows;

static bool are_alike(const PlanDevice *a, const PlanDevice *b) {
    size_t stem;
    size_t other_stem;
    int64_t number = label_number(a->name, &stem);
    bool follows = number != NONE && label_number(b->name, &other_stem) == number + 1 &&
                   stem == other_stem && strncmp(a->name, b->name, stem) == 0;
    return follows && a->capacity == b->capacity && a->measured_peak == b->measured_peak &&
           memcmp(&a->usage, &b->usage, sizeof a->usage) == 0;
}

static Rows find_rows(const Plan *plan) {
    Rows rows = {0};
    for (int i = 0; i < plan->devices.count; i++) {
        const PlanDevice *device = &plan->devices.items[i];
        if (!plan_uses_device(plan, i))
            continue;
        if (rows.count && are_alike(device - 1, device))
            vec_last(&rows)->count++;
        else
            vec_push(&rows, {device, 1});
    }
    return rows;
}

static const char *add_name(Text *text, Row row) {
    size_t stem;
    text_clear(text);
    text_add(text, row.device->name);
    if (row.count > 1)
        text_addf(text, "-%lld", (long long)label_number(row.device->name, &stem) + row.count - 1);
    return text_string(text);
}

static double fullness(const PlanDevice *device) {
    double use = (double)plan_device_use(device);
    return device->capacity == NONE ? 0 : use / (double)MAX(device->capacity, 1);
}

static Row fullest_row(const Rows *rows) {
    Row fullest = rows->items[0];
    for (int i = 1; i < rows->count; i++) {
        const PlanDevice *device = rows->items[i].device;
        double lead = fullness(device) - fullness(fullest.device);
        if (lead > 0 || (lead == 0 && plan_device_use(device) > plan_device_use(fullest.device)))
            fullest = rows->items[i];
    }
    return fullest;
}

/* All bars have one scale. The capacity is a wall, which a bar that is too long goes through. */
static void add_bar(Line *line, const PlanDevice *device, double scale) {
    bool overflows = plan_device_overflows(device);
    int wall = device->capacity == NONE ? NONE : (int)lround((double)device->capacity * scale);
    if (overflows)
        wall = MIN(wall, (int)lround((double)plan_device_use(device) * scale) - 1);
    int column = 0;
    double sum = 0;
    line_add(line, STYLE_DIM, "│");
    for (int use = 0; use < USE_COUNT; use++) {
        sum += (double)device->usage.bytes[use];
        for (; column < MIN(lround(sum * scale), BAR_COLUMNS); column++) {
            if (column == wall)
                line_add(line, STYLE_ERROR, "┃");
            line_add(line, looks[use].style, looks[use].glyph);
        }
    }
    if (column <= wall) {
        line_space(line, wall - column);
        line_add(line, STYLE_DIM, "│");
    }
}

static void add_size(Line *line, Style style, int64_t bytes, bool lower_bound, int end) {
    Line size = {0};
    describe_bounded_bytes(&size, style, bytes, lower_bound);
    line_add_right(line, style, text_string(&size.text), end);
    line_free(&size);
}

static void add_bars(Page *page, const Rows *rows, int name_columns) {
    int64_t largest = 1;
    for (int i = 0; i < rows->count; i++)
        largest = MAX(largest,
                      MAX(rows->items[i].device->capacity, plan_device_use(rows->items[i].device)));
    Text name = {0};
    for (int i = 0; i < rows->count; i++) {
        const PlanDevice *device = rows->items[i].device;
        Line *line = page_add(page);
        line_add(line, STYLE_BOLD, add_name(&name, rows->items[i]));
        add_size(line, plan_device_overflows(device) ? STYLE_ERROR : STYLE_PLAIN,
                 plan_device_use(device), device->lower_bound, name_columns + SIZE_COLUMNS);
        line_add(line, STYLE_DIM, " of ");
        line_add(line, STYLE_PLAIN,
                 device->capacity == NONE ? "?" : number_bytes(device->capacity).text);
        line_pad(line, name_columns + 2 * SIZE_COLUMNS + 2);
        add_bar(line, device, BAR_COLUMNS / (double)largest);
    }
    text_free(&name);
}

static void add_legend_head(Page *page, Row fullest, int end) {
    Text name = {0};
    Line *line = page_add(page);
    line_add_right(line, STYLE_DIM, fullest.count > 1 ? "each" : add_name(&name, fullest), end);
    line_add_right(line, STYLE_DIM, "in all", end + SIZE_COLUMNS + 1);
    text_free(&name);
}

static void add_legend(Page *page, const Plan *plan, const Rows *rows, int name_columns) {
    enum { LABEL_COLUMNS = 14 };
    Row fullest = fullest_row(rows);
    PlanDevice all = plan_all_devices(plan);
    bool has_several = rows->count > 1 || fullest.count > 1;
    int end = MAX(name_columns, LABEL_COLUMNS) + SIZE_COLUMNS;
    if (has_several)
        add_legend_head(page, fullest, end);
    for (int use = 0; use < USE_COUNT; use++) {
        if (!all.usage.bytes[use] && !plan->unknown[use])
            continue;
        Line *line = page_add(page);
        line_add(line, looks[use].style, looks[use].glyph);
        line_addf(line, STYLE_PLAIN, " %s", use_title(use));
        if (!all.usage.bytes[use]) {
            line_add_right(line, STYLE_WARNING, "?", end);
            continue;
        }
        add_size(line, STYLE_PLAIN, fullest.device->usage.bytes[use], plan->unknown[use], end);
        if (has_several)
            add_size(line, STYLE_DIM, all.usage.bytes[use], plan->unknown[use],
                     end + SIZE_COLUMNS + 1);
    }
}

static void add_measured(Page *page, const Rows *rows) {
    for (int i = 0; i < rows->count; i++) {
        const PlanDevice *device = rows->items[i].device;
        if (device->measured_peak == NONE)
            continue;
        Line *line = page_add(page);
        line_addf(line, STYLE_DIM, "Measured on %s: a peak of ", device->name);
        line_add(line, STYLE_PLAIN, number_bytes(device->measured_peak).text);
        if (!device_is_accelerator(device->name))
            line_add(line, STYLE_DIM, ", for the whole process");
        else if (device->recorded_use != NONE)
            line_addf(line, STYLE_DIM, ", and %s now", number_bytes(device->recorded_use).text);
    }
}

static void add_limits(Page *page, const FitAnswer *answer) {
    if (answer->max_context <= 0)
        return;
    bool is_bound = answer->is_limit_unsure;
    Line *line = page_add(page);
    line_add(line, STYLE_DIM, "Longest context at this batch: ");
    line_addf(line, STYLE_PLAIN, "%s%s", is_bound ? "at most " : "",
              number_grouped(answer->max_context).text);
    if (answer->model_context > 0 && answer->model_context < answer->safe_context)
        line_addf(line, STYLE_DIM, "; the model takes %s",
                  number_grouped(answer->model_context).text);
    else if (answer->safe_context < answer->max_context)
        line_addf(line, STYLE_DIM, "; %s with the spike",
                  answer->safe_context ? number_grouped(answer->safe_context).text : "none");
}

static void add_heading(Page *page, const Plan *plan) {
    const Workload *work = &plan->workload;
    Line *line = page_begin_section(page, "Memory", true);
    if (!plan->answer)
        return;
    line_addf(line, STYLE_ACCENT, "  %s",
              work->training ? training_names[work->training - TRAIN_SGD] : "inference");
    if (work->lora)
        line_add_fact(line, STYLE_PLAIN, "LoRA %lld", (long long)work->lora);
    if (work->mixed)
        line_add_fact(line, STYLE_PLAIN, "mixed");
    if (work->checkpointing)
        line_add_fact(line, STYLE_PLAIN, "checkpointing");
    if (plan->answer->context)
        line_add_fact(line, STYLE_PLAIN, "%s × %s", number_grouped(plan->answer->batch).text,
                      number_counted(plan->answer->context, "token").text);
    else
        line_add_fact(line, STYLE_PLAIN, "batch %s", number_grouped(plan->answer->batch).text);
    if (work->packing)
        line_add_fact(line, STYLE_DTYPE, "%s", work->packing->name);
    if (plan->answer->cache_type)
        line_add_fact(line, STYLE_DTYPE, "%s cache", plan->answer->cache_type->name);
    if (work->split != SPLIT_LAYERS)
        line_add_fact(line, STYLE_PLAIN, "%s", split_names[work->split]);
}

static void add_remedies(Page *page, const FitAnswer *answer) {
    int columns = 0;
    for (int i = 0; i < answer->remedies.count; i++)
        columns = MAX(columns, text_columns(answer->remedies.items[i].flags));
    if (!columns)
        return;
    page_begin_section(
        page, answer->is_limit_unsure ? "The lower bound would fit with" : "It would fit with",
        true);
    for (int i = 0; i < answer->remedies.count; i++) {
        Line *line = page_add(page);
        line_add(line, STYLE_ACCENT, answer->remedies.items[i].flags);
        add_size(line, STYLE_DIM, answer->remedies.items[i].in_use, false, columns + SIZE_COLUMNS);
        if (!answer->remedies.items[i].spike_fits)
            line_add(line, STYLE_DIM, ", but not with the spike");
    }
    outline_end(&page->outline);
}

static void add_assumptions(Page *page, const Messages *assumptions) {
    if (!assumptions->count)
        return;
    page_begin_section(page, "Assumptions", true);
    for (int i = 0; i < assumptions->count; i++)
        for (const char *rest = assumptions->items[i]; *rest; rest += strspn(rest, " ")) {
            Line *line = page_add(page);
            size_t length = wrapped_length(rest, TEXT_COLUMNS);
            line_add(line, STYLE_DIM, rest == assumptions->items[i] ? "· " : "  ");
            line_append(line, STYLE_DIM, rest, length);
            rest += length;
        }
    outline_end(&page->outline);
}

void plan_add_answer(Page *page, const Plan *plan) {
    Rows rows = find_rows(plan);
    Text name = {0};
    int name_columns = NAME_COLUMNS;
    for (int i = 0; i < rows.count; i++)
        name_columns = MAX(name_columns, text_columns(add_name(&name, rows.items[i])) + 1);
    add_heading(page, plan);
    bool is_long = rows.count > LISTED; /* the verdict must stay in view */
    if (is_long)
        plan_add_verdict(page, plan);
    add_bars(page, &rows, name_columns);
    if (rows.count)
        add_legend(page, plan, &rows, name_columns);
    add_measured(page, &rows);
    if (!is_long)
        plan_add_verdict(page, plan);
    if (plan->answer)
        add_limits(page, plan->answer);
    if (plan->answer && plan->answer->lacks_remedy)
        line_add(page_add(page), STYLE_DIM, "None of the usual changes would make it fit");
    outline_end(&page->outline);
    if (plan->answer) {
        add_remedies(page, plan->answer);
        add_assumptions(page, &plan->answer->assumptions);
    }
    text_free(&name);
    vec_free(&rows);
}

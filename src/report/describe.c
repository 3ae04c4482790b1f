#include "report/describe.h"

#include "architecture/blueprint/blueprint.h"
#include "base/number.h"

const char *const kind_phrases[KIND_COUNT] = {"in parameters", "in buffers", "in other arrays"};

void describe_array(Line *line, const Array *array) {
    Text shape = {0};
    array_add_shape(&shape, array);
    line_add(line, STYLE_DTYPE, dtype_name(array->dtype));
    line_space(line, 1);
    line_add(line, STYLE_SHAPE, text_string(&shape));
    text_free(&shape);
}

void describe_position(Text *text, const Array *array, int64_t position) {
    int64_t index[LIMIT_RANK];
    array_unravel(array, position, index);
    array_add_shape(text, &(Array){.shape = index, .rank = array->rank});
}

void describe_type(Line *line, const Module *module) {
    line_add(line, STYLE_TYPE, module->type ? module->type : "");
    line_add(line, STYLE_DIM, module->type_guessed ? "?" : "");
}

void describe_module_path(Line *line, Style style, const Model *model, int module, int column) {
    Text path = {0};
    model_add_path(&path, model, ROOT_MODULE, module);
    line_add_tail(line, style, text_string(&path), column - line->width);
    text_free(&path);
}

static void add_detail(Text *details, int64_t amount, const char *what, bool exact) {
    Digits digits = exact ? number_grouped(amount) : number_scaled((double)amount);
    text_addf(details, "%s%s %s", details->length ? ", " : "", digits.text, what);
}

void describe_totals(Line *line, const Totals *totals, bool exact) {
    Text details = {0};
    if (totals->frozen || totals->unfrozen)
        add_detail(&details, totals->trainable, "trainable", exact);
    for (int kind = 0; kind < KIND_COUNT; kind++)
        if (totals->by_kind[kind] && totals->by_kind[KIND_PARAMETER] != totals->elements)
            add_detail(&details, totals->by_kind[kind], kind_phrases[kind], exact);
    describe_count(line, STYLE_BOLD, totals);
    if (!exact)
        line_addf(line, STYLE_PLAIN, " in %s", number_bytes(totals->bytes).text);
    if (details.length)
        line_addf(line, STYLE_PLAIN, " (%s)", details.data);
    if (exact)
        line_addf(line, STYLE_PLAIN, ", %s", number_counted(totals->bytes, "byte").text);
    if (totals->absent)
        line_addf(line, STYLE_ERROR, ", %s without data",
                  number_counted(totals->absent, "tensor").text);
    text_free(&details);
}

static void add_model(Line *line, const Model *model, bool with_type, bool with_format) {
    const Module *root = model_module(model, ROOT_MODULE);
    const char *bound = root->totals->unshaped ? "≥" : "";
    if (with_type)
        describe_type(line, root);
    if (with_format)
        line_add_fact(line, STYLE_PLAIN, "%s", model->format);
    if (with_format && model->files.count > 1)
        line_addf(line, STYLE_PLAIN, ", %s", number_counted(model->files.count, "file").text);
    if (model->adapted)
        line_add_fact(line, STYLE_ACCENT, "with LoRA");
    int64_t params = blueprint_params_of(root->totals);
    int64_t others = root->totals->elements - params;
    Digits digits = number_scaled((double)params);
    Text count = {0};
    line_add_fact(line, STYLE_PLAIN, "%s params", doubted_count(&count, digits.text, root->totals));
    text_free(&count);
    if (others)
        line_addf(line, STYLE_DIM, " + %s others", number_scaled((double)others).text);
    line_add_fact(line, STYLE_PLAIN, "%s%s", bound, number_bytes(root->totals->bytes).text);
}

void describe_model(Line *line, const Model *model, int width) {
    add_model(line, model, true, true);
    if (line->width <= width)
        return;
    line_clear(line);
    add_model(line, model, false, true);
    if (line->width <= width)
        return;
    line_clear(line);
    add_model(line, model, false, false);
}

/* The run's members, among their parent's children. */
const int *run_members(const Model *model, const int *module) {
    int parent = model_module(model, *module)->parent;
    const int *member = parent == NONE ? module : model_module(model, parent)->children;
    while (*member != *module)
        member++;
    return member;
}

Totals run_totals(const Model *model, int module, int run) {
    Totals totals = *model_module(model, module)->totals;
    const int *members = run > 1 ? run_members(model, &module) : NULL;
    for (int i = 1; i < run; i++)
        totals_add(&totals, model_module(model, members[i])->totals);
    return totals;
}

void run_add_path(Text *text, const Model *model, int ancestor, int module, int run) {
    model_add_path(text, model, ancestor, module);
    size_t stem;
    if (run > 1)
        text_addf(text, "-%lld",
                  (long long)label_number(model_module(model, module)->label, &stem) + run - 1);
}

void run_range(const Model *model, int module, int run, int *first, int *end) {
    *first = model_module(model, module)->first;
    int last = run > 1 ? run_members(model, &module)[run - 1] : module;
    *end = model_module(model, last)->end;
}

/* `figure` is NULL for a cost of nothing. */
static void add_cost_column(Line *line, const char *figure, bool lower_bound, int end) {
    char text[64] = "";
    if (figure)
        snprintf(text, sizeof text, "%s%s", lower_bound ? "≥" : "", figure);
    else if (lower_bound)
        snprintf(text, sizeof text, "?");
    line_add_right(line, STYLE_DIM, text, end);
}

void describe_cost_columns(Line *line, Cost cost) {
    enum { FLOPS_COLUMNS = 9 };
    int start = line->width;
    Digits flops = number_metric(cost.flops);
    Digits bytes = number_bytes(cost.bytes);
    add_cost_column(line, cost.flops > 0 ? flops.text : NULL, cost.flops_lower_bound,
                    start + FLOPS_COLUMNS);
    add_cost_column(line, cost.bytes ? bytes.text : NULL, cost.bytes_lower_bound,
                    start + COST_COLUMNS);
}

void describe_cost(Line *line, Cost cost) {
    line_add_fact(line, STYLE_PLAIN, "%s%s FLOPs", cost.flops_lower_bound ? "≥ " : "",
                  number_metric(cost.flops).text);
    line_add_fact(line, STYLE_PLAIN, "%s%s of activations", cost.bytes_lower_bound ? "≥ " : "",
                  number_bytes(cost.bytes).text);
}

static void add_waits(Text *text, const Messages *names, int shown, bool others) {
    text_clear(text);
    for (int i = 0; i < shown; i++)
        text_addf(text, "%s%s", i ? ", " : "depends on ", names->items[i]);
    if (others)
        text_add(text, " and others");
    else if (shown < names->count)
        text_addf(text, " and %d more", names->count - shown);
}

void describe_waits(Line *line, const Subject *subject, Cost cost, int column) {
    enum { MOST_NAMES = 4 };
    Messages names = {0};
    Text text = {0};
    bool others = subject->shapes && shapes_awaited(subject->shapes, &cost, &names);
    for (int shown = MIN(names.count, MOST_NAMES); shown; shown--) {
        add_waits(&text, &names, shown, others);
        if (line->width + text_columns(" · ") + text_columns(text.data) <= column) {
            line_add_fact(line, STYLE_DIM, "%s", text.data);
            break;
        }
    }
    text_free(&text);
    vec_free(&names);
}

Cost run_cost(const Subject *subject, int module, int run) {
    Cost cost = subject->costs->modules[module];
    const int *members = run > 1 ? run_members(subject->model, &module) : NULL;
    for (int i = 1; i < run; i++)
        cost_add(&cost, &subject->costs->modules[members[i]]);
    return cost;
}

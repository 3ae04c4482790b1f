#include "report/describe.h"

#include "base/number.h"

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

static void add_detail(Text *details, int64_t amount, const char *what) {
    if (amount)
        text_addf(details, "%s%s %s", details->length ? ", " : "", number_grouped(amount).text,
                  what);
}

void describe_totals(Line *line, const Totals *totals) {
    Text details = {0};
    if (totals->frozen || totals->unfrozen)
        text_addf(&details, "%s trainable", number_grouped(totals->trainable).text);
    if (totals->by_kind[KIND_PARAMETER] != totals->elements) {
        add_detail(&details, totals->by_kind[KIND_PARAMETER], "in parameters");
        add_detail(&details, totals->by_kind[KIND_BUFFER], "in buffers");
        add_detail(&details, totals->by_kind[KIND_ARRAY], "in other arrays");
    }
    line_add(line, STYLE_WARNING, totals->unshaped ? "at least " : "");
    line_add(line, STYLE_BOLD, number_counted(totals->elements, "param").text);
    if (details.length)
        line_addf(line, STYLE_PLAIN, " (%s)", details.data);
    line_addf(line, STYLE_PLAIN, ", %s", number_counted(totals->bytes, "byte").text);
    if (totals->absent)
        line_addf(line, STYLE_ERROR, ", %s without data",
                  number_counted(totals->absent, "tensor").text);
    text_free(&details);
}

void describe_model(Line *line, const Model *model) {
    const Module *root = &model->modules.items[ROOT_MODULE];
    const char *bound = root->totals.unshaped ? "≥ " : "";
    describe_type(line, root);
    line_add_fact(line, STYLE_PLAIN, "%s", model->format);
    if (model->files.count > 1)
        line_addf(line, STYLE_PLAIN, ", %s", number_counted(model->files.count, "file").text);
    line_add_fact(line, STYLE_PLAIN, "%s%s params", bound,
                  number_scaled((double)root->totals.elements).text);
    line_add_fact(line, STYLE_PLAIN, "%s%s", bound, number_bytes(root->totals.bytes).text);
}

/* The run's members, among their parent's children. */
static const int *run_members(const Model *model, const int *module) {
    int parent = model->modules.items[*module].parent;
    const int *member = parent == NONE ? module : model->modules.items[parent].children;
    while (*member != *module)
        member++;
    return member;
}

Totals run_totals(const Model *model, int module, int run) {
    Totals totals = model->modules.items[module].totals;
    const int *members = run > 1 ? run_members(model, &module) : NULL;
    for (int i = 1; i < run; i++)
        totals_add(&totals, &model->modules.items[members[i]].totals);
    return totals;
}

void run_add_path(Text *text, const Model *model, int ancestor, int module, int run) {
    model_add_path(text, model, ancestor, module);
    size_t stem;
    if (run > 1)
        text_addf(text, "-%lld",
                  (long long)label_number(model->modules.items[module].label, &stem) + run - 1);
}

void run_range(const Model *model, int module, int run, int *first, int *end) {
    *first = model->modules.items[module].first;
    *end = model->modules.items[run > 1 ? run_members(model, &module)[run - 1] : module].end;
}

void describe_cost_columns(Line *line, Cost cost) {
    int start = line->width;
    char text[64];
    snprintf(text, sizeof text, "%s%s", cost.flops_lower_bound ? "≥" : "",
             number_metric(cost.flops).text);
    line_add_right(line, STYLE_DIM,
                   cost.flops > 0           ? text
                   : cost.flops_lower_bound ? "?"
                                            : "",
                   start + 9);
    snprintf(text, sizeof text, "%s%s", cost.bytes_lower_bound ? "≥" : "",
             number_bytes(cost.bytes).text);
    line_add_right(line, STYLE_DIM,
                   cost.bytes               ? text
                   : cost.bytes_lower_bound ? "?"
                                            : "",
                   start + COST_COLUMNS);
}

void describe_cost(Line *line, Cost cost) {
    line_add_fact(line, STYLE_PLAIN, "%s%s FLOPs", cost.flops_lower_bound ? "≥ " : "",
                  number_metric(cost.flops).text);
    line_add_fact(line, STYLE_PLAIN, "%s%s of activations", cost.bytes_lower_bound ? "≥ " : "",
                  number_bytes(cost.bytes).text);
}

Cost run_cost(const Subject *subject, int module, int run) {
    Cost cost = subject->costs->modules[module];
    const int *members = run > 1 ? run_members(subject->model, &module) : NULL;
    for (int i = 1; i < run; i++)
        cost_add(&cost, &subject->costs->modules[members[i]]);
    return cost;
}

cJSON *shape_to_json(const Array *array) {
    cJSON *shape = array->rank == NONE ? cJSON_CreateNull() : cJSON_CreateArray();
    for (int axis = 0; axis < array->rank; axis++)
        cJSON_AddItemToArray(shape, json_new_int(array->shape[axis]));
    return shape;
}

cJSON *totals_to_json(const Totals *totals) {
    cJSON *json = cJSON_CreateObject();
    json_add_int(json, "tensors", totals->tensors);
    json_add_int(json, "params", totals->elements);
    json_add(json, "trainable",
             totals->frozen || totals->unfrozen ? json_new_int(totals->trainable)
                                                : cJSON_CreateNull());
    json_add_int(json, "bytes", totals->bytes);
    json_add_int(json, "parameters", totals->by_kind[KIND_PARAMETER]);
    json_add_int(json, "buffers", totals->by_kind[KIND_BUFFER]);
    json_add_int(json, "arrays", totals->by_kind[KIND_ARRAY]);
    if (totals->absent)
        json_add_int(json, "without_data", totals->absent);
    if (totals->unshaped)
        json_add_bool(json, "lower_bound", true);
    return json;
}

cJSON *tensor_to_json(const Model *model, const Tensor *tensor) {
    const Array *array = &tensor->array;
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "path", tensor->path);
    json_add(json, "shape", shape_to_json(array));
    json_add_text(json, "dtype", array->dtype ? array->dtype->name : NULL);
    json_add_text(json, "kind", kind_names[tensor->kind]);
    json_add(json, "trainable",
             tensor->trainable ? cJSON_CreateBool(tensor->trainable == TRAINABLE_YES)
                               : cJSON_CreateNull());
    json_add(json, "bytes", array->rank == NONE ? cJSON_CreateNull() : json_new_int(tensor->bytes));
    if (tensor->kind_guessed)
        json_add_bool(json, "kind_guessed", true);
    const struct {
        const char *key, *text;
    } extras[] = {
        {"device", tensor->device},
        {"tied_to", tensor->tied_to == NONE ? NULL : model->tensors.items[tensor->tied_to].path},
        {"no_data", array->absence},
        {"note", tensor->note},
    };
    for (int i = 0; i < COUNT_OF(extras); i++)
        if (extras[i].text)
            json_add_text(json, extras[i].key, extras[i].text);
    return json;
}

void problems_to_json(JsonWriter *writer, const Model *model) {
    if (model->problems.count)
        json_write(writer, "problems",
                   cJSON_CreateStringArray(model->problems.items, model->problems.count));
}

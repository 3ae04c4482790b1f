/* Which device everything is on, and how much each holds. */
#include "analysis/plan/plan.h"
#include "analysis/plan/spread.h"
#include "base/number.h"
#include "base/platform.h"
#include "model/select.h"

enum { NAMES_LISTED = 12 };

typedef struct {
    const char *glob, *device;
    bool used;
} Rule;

typedef struct {
    Plan *plan;
    Rule *rules;
    int rule_count;
    int *module_rules; /* the last that matches each module, or NONE */
    Map device_numbers;
} Placing;

static int device_number(Placing *placing, const char *name) {
    name = name ? name : "cpu";
    int *number = map_at(&placing->device_numbers, name);
    if (*number == NONE) {
        *number = placing->plan->devices.count;
        vec_push(&placing->plan->devices, {.name = name, .capacity = NONE, .recorded_use = NONE});
    }
    return *number;
}

/* Splits at the last "=" into two parts that are not empty. */
static char *split_setting(Arena *arena, const char *text, const char **value) {
    char *name = arena_string(arena, text);
    char *equals = strrchr(name, '=');
    if (!equals || equals == name || !equals[1])
        return NULL;
    *equals = '\0';
    *value = equals + 1;
    return name;
}

/* The last rule that matches `path`, or `otherwise` if that is later. */
static int match(Placing *placing, const char *path, int otherwise) {
    for (int i = 0; i < placing->rule_count; i++)
        if (select_matches(placing->rules[i].glob, path)) {
            placing->rules[i].used = true;
            otherwise = MAX(otherwise, i);
        }
    return otherwise;
}

static int match_tensor(Placing *placing, const Tensor *tensor, Text *scratch) {
    int rule = placing->module_rules[tensor->module];
    if (!placing->rule_count)
        return rule;
    rule = match(placing, tensor_peek_path(tensor, scratch), rule);
    return tensor->aliased ? match(placing, tensor_peek_name(tensor, scratch), rule) : rule;
}

static void match_modules(Placing *placing) {
    const Model *model = placing->plan->model;
    Text path = {0};
    for (int i = 0; i < model_module_count(model); i++) {
        text_clear(&path);
        if (placing->rule_count)
            model_add_path(&path, model, ROOT_MODULE, i);
        if (i != ROOT_MODULE)
            text_add(&path, "."); /* so that encoder.* takes encoder's own ops */
        placing->module_rules[i] = match(placing, text_string(&path), NONE);
    }
    text_free(&path);
}

static int device_by_rule(Placing *placing, int rule, const char *recorded) {
    return device_number(placing, rule == NONE ? recorded : placing->rules[rule].device);
}

/* In a model without scopes, an op goes where its weights were sent. */
static int rule_of_weights(const Graph *graph, const Op *op, const int *tensor_rules) {
    for (int k = 0; k < op->inputs.count; k++) {
        int value = op->inputs.items[k];
        int tensor = value == NONE ? NONE : graph->values.items[value].tensor;
        if (tensor != NONE && tensor_rules[tensor] != NONE)
            return tensor_rules[tensor];
    }
    return NONE;
}

static int device_of_value(Placing *placing, const Value *value) {
    if (value->tensor != NONE)
        return placing->plan->tensor_devices[value->tensor];
    if (value->producer != NONE)
        return placing->plan->op_devices[value->producer];
    return device_number(placing, value->device);
}

static void place_ops(Placing *placing, const int *tensor_rules) {
    Plan *plan = placing->plan;
    const Graph *graph = plan->model->graph;
    const Indices *ops = &graph->blocks.items[MAIN_BLOCK].ops;
    for (int i = 0; i < ops->count; i++) {
        const Op *op = &graph->ops.items[ops->items[i]];
        int rule = match(placing, op->name, placing->module_rules[op->module]);
        if (rule == NONE)
            rule = rule_of_weights(graph, op, tensor_rules);
        plan->op_devices[ops->items[i]] = device_by_rule(placing, rule, op->device);
    }
    for (int i = 0; i < graph->values.count; i++)
        if (graph->values.items[i].block == MAIN_BLOCK)
            plan->value_devices[i] = device_of_value(placing, &graph->values.items[i]);
}

static bool fail_unmatched(const Model *model, const char *glob, Error *error) {
    const Module *root = model_module(model, ROOT_MODULE);
    while (root->child_count == 1 && model_module(model, root->children[0])->child_count)
        root = model_module(model, root->children[0]);
    int count = root->child_count ? root->child_count : model_tensor_count(model);
    Text names = {0};
    for (int i = 0; i < MIN(count, NAMES_LISTED); i++) {
        text_add(&names, i ? ", " : "");
        if (root->child_count)
            model_add_path(&names, model, ROOT_MODULE, root->children[i]);
        else
            tensor_add_name(&names, model_tensor(model, i));
    }
    error_set(error, "'%s' matches nothing; there are %s%s", glob,
              count ? text_string(&names) : "no modules or tensors",
              count > NAMES_LISTED ? ", ..." : "");
    text_free(&names);
    return false;
}

static bool apply_rules(Placing *placing, Error *error) {
    Plan *plan = placing->plan;
    const Model *model = plan->model;
    int *tensor_rules = arena_array(&plan->arena, int, model_tensor_count(model));
    match_modules(placing);
    Text scratch = {0};
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        int rule = match_tensor(placing, tensor, &scratch);
        tensor_rules[i] = rule;
        if (rule != NONE || tensor->piece_of == NONE)
            plan->tensor_devices[i] = device_by_rule(placing, rule, tensor_device(tensor));
    }
    text_free(&scratch);
    /* Ops read the pieces of a packed weight, which lie where it does. */
    for (int i = 0; i < model_tensor_count(model); i++) {
        int whole = model_tensor(model, i)->piece_of;
        if (whole != NONE) {
            tensor_rules[i] = tensor_rules[whole];
            plan->tensor_devices[i] = plan->tensor_devices[whole];
        }
    }
    if (model->graph)
        place_ops(placing, tensor_rules);
    for (int i = 0; i < placing->rule_count; i++)
        if (!placing->rules[i].used)
            return fail_unmatched(model, placing->rules[i].glob, error);
    return true;
}

static void set_known_capacities(Placing *placing) {
    Plan *plan = placing->plan;
    int cpu = map_get(&placing->device_numbers, "cpu");
    if (cpu != NONE) {
        plan->devices.items[cpu].capacity = platform_memory();
        plan->devices.items[cpu].capacity_source = "this machine";
    }
    for (int i = 0; i < plan->model->devices.count; i++) {
        const Device *recorded = &plan->model->devices.items[i];
        int number = device_number(placing, recorded->name);
        PlanDevice *device = &plan->devices.items[number];
        device->recorded_use = recorded->used;
        if (recorded->capacity != NONE) {
            device->capacity = recorded->capacity;
            device->capacity_source = "recorded";
        }
    }
}

/* Each device once, in the order of its first mention and with its last size. */
static bool read_capacities(Plan *plan, const PlanOptions *options, Device *given, int *count,
                            Error *error) {
    for (int i = 0; i < options->capacity_count; i++) {
        const char *size = "";
        const char *name = split_setting(&plan->arena, options->capacities[i], &size);
        int at = 0;
        while (at < *count && !text_equal(given[at].name, name))
            at++;
        if (!name || strchr(name, '=') || !number_parse_bytes(size, &given[at].capacity))
            return fail(error, "'%s' is not DEVICE=SIZE, as in cuda:0=24GiB",
                        options->capacities[i]);
        given[at].name = name;
        if (at == *count)
            (*count)++;
    }
    return true;
}

static bool is_host(const char *device) {
    return !device || text_equal(device, "cpu");
}

/* True when the model is all on the host, and a capacity is of some other device. */
static bool asks_to_spread(const Model *model, const Device *given, int count) {
    for (int i = 0; i < model_tensor_count(model); i++)
        if (!is_host(tensor_device(model_tensor(model, i))))
            return false;
    for (int i = 0; model->graph && i < model->graph->ops.count; i++)
        if (!is_host(model->graph->ops.items[i].device))
            return false;
    return count > 1 || (count && !is_host(given->name));
}

static bool read_rules(Placing *placing, const char *const *places, int count, Error *error) {
    Arena *arena = &placing->plan->arena;
    placing->rules = arena_array(arena, Rule, count);
    placing->rule_count = count;
    for (int i = 0; i < count; i++) {
        Rule *rule = &placing->rules[i];
        rule->glob = split_setting(arena, places[i], &rule->device);
        if (!rule->glob)
            return fail(error, "'%s' is not GLOB=DEVICE, as in 'encoder.*=cuda:0'", places[i]);
    }
    return true;
}

static bool set_capacity(Placing *placing, const Device *given, Error *error) {
    Plan *plan = placing->plan;
    int device = map_get(&placing->device_numbers, given->name);
    if (device != NONE) {
        plan->devices.items[device].capacity = given->capacity;
        plan->devices.items[device].capacity_source = "given";
        return true;
    }
    Text names = {0};
    for (int i = 0; i < plan->devices.count; i++)
        text_addf(&names, "%s%s", i ? ", " : "", plan->devices.items[i].name);
    error_set(error, "nothing is placed on '%s'; the devices are %s", given->name,
              text_string(&names));
    text_free(&names);
    return false;
}

bool plan_place(Plan *plan, const PlanOptions *options, Error *error) {
    Device *given = arena_array(&plan->arena, Device, options->capacity_count);
    int count = 0;
    if (!read_capacities(plan, options, given, &count, error))
        return false;
    bool spreads = !options->place_count && asks_to_spread(plan->model, given, count);
    if (spreads && !spread_over(plan->model, given, count, &plan->arena, &plan->spread, error))
        return false;
    Placing placing = {.plan = plan,
                       .module_rules =
                           arena_array(&plan->arena, int, model_module_count(plan->model))};
    device_number(&placing, "cpu");
    for (int i = 0; spreads && i < count; i++) /* even one that stays empty */
        device_number(&placing, given[i].name);
    const char *const *places = spreads ? plan->spread.items : (const char *const *)options->places;
    int place_count = spreads ? plan->spread.count : options->place_count;
    bool ok = read_rules(&placing, places, place_count, error) && apply_rules(&placing, error);
    set_known_capacities(&placing);
    for (int i = 0; ok && i < count; i++)
        ok = set_capacity(&placing, &given[i], error);
    map_free(&placing.device_numbers);
    return ok;
}

/* Which device everything is on, and how much each holds. */
#include "analysis/plan/devices.h"
#include "analysis/plan/plan.h"
#include "analysis/plan/spread.h"
#include "base/platform.h"
#include "model/select.h"

enum { NAMES_LISTED = 12, UNMATCHED = -2 };

typedef struct {
    const char *glob, *device;
    bool used;
} Rule;

typedef struct {
    Plan *plan;
    Rule *rules;
    int rule_count;
    int *module_rules; /* the last that matches each module, or NONE; or UNMATCHED as yet */
    Devices given;
    int *dealt; /* by tensor: the given device that a spread chose; or NULL */
    Map device_numbers;
} Placing;

static int device_number(Placing *placing, const char *name) {
    name = name ? name : "cpu";
    int *number = map_at(&placing->device_numbers, name);
    if (*number == NONE) {
        *number = placing->plan->devices.count;
        vec_push(&placing->plan->devices,
                 {.name = name, .capacity = NONE, .recorded_use = NONE, .measured_peak = NONE});
    }
    return *number;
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

static int match_module(Placing *placing, int module) {
    if (!placing->rule_count)
        return NONE;
    if (placing->module_rules[module] == UNMATCHED) {
        Text path = {0};
        model_add_path(&path, placing->plan->model, ROOT_MODULE, module);
        if (module != ROOT_MODULE)
            text_add(&path, "."); /* so that encoder.* takes encoder's own ops */
        placing->module_rules[module] = match(placing, text_string(&path), NONE);
        text_free(&path);
    }
    return placing->module_rules[module];
}

static int match_tensor(Placing *placing, const Tensor *tensor, Text *scratch) {
    if (!placing->rule_count)
        return NONE;
    int rule = match_module(placing, tensor->module);
    rule = match(placing, tensor_peek_path(tensor, scratch), rule);
    return tensor->aliased ? match(placing, tensor_peek_name(tensor, scratch), rule) : rule;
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
    bool is_made_up = placing->plan->model->graph->origin == ORIGIN_ARCHITECTURE;
    if (is_made_up && value->consumer_count) /* nothing says that it starts on the host */
        return placing->plan->op_devices[value->consumers[0]];
    return device_number(placing, value->device);
}

static void place_ops(Placing *placing, const int *tensor_rules) {
    Plan *plan = placing->plan;
    const Graph *graph = plan->model->graph;
    const Indices *ops = &graph->blocks.items[MAIN_BLOCK].ops;
    for (int i = 0; i < ops->count; i++) {
        const Op *op = &graph->ops.items[ops->items[i]];
        int rule = match(placing, op->name, match_module(placing, op->module));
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

/* A spread's rules need no matching, unless a file's graph has names that cut across the tree. */
static void place_tensors(Placing *placing, int *tensor_rules) {
    Plan *plan = placing->plan;
    const Model *model = plan->model;
    bool is_dealt = placing->dealt && (!model->graph || model->graph->origin != ORIGIN_FILE);
    int *numbers = arena_array(&plan->arena, int, placing->given.count);
    for (int i = 0; is_dealt && i < placing->given.count; i++)
        numbers[i] = device_number(placing, placing->given.items[i].name);
    Text scratch = {0};
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        int rule = is_dealt ? NONE : match_tensor(placing, tensor, &scratch);
        tensor_rules[i] = rule;
        if (is_dealt)
            plan->tensor_devices[i] = numbers[placing->dealt[i]];
        else if (rule != NONE || tensor->piece_of == NONE)
            plan->tensor_devices[i] = device_by_rule(placing, rule, tensor_device(tensor));
    }
    text_free(&scratch);
}

static bool apply_rules(Placing *placing, Error *error) {
    Plan *plan = placing->plan;
    const Model *model = plan->model;
    int *tensor_rules = arena_array(&plan->arena, int, model_tensor_count(model));
    placing->module_rules = arena_array(&plan->arena, int, model_module_count(model));
    for (int i = 0; i < model_module_count(model); i++)
        placing->module_rules[i] = UNMATCHED;
    for (int i = 0; !placing->dealt && i < model_module_count(model); i++)
        match_module(placing, i);
    place_tensors(placing, tensor_rules);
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
    for (int i = 0; !placing->dealt && i < placing->rule_count; i++)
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

static FitQuestion question_of(const Plan *plan, const PlanOptions *options) {
    bool is_bound = options->bindings && options->bindings->count;
    return (FitQuestion){.model = plan->model,
                         .shapes = is_bound ? NULL : plan->shapes,
                         .bindings = options->bindings,
                         .workload = plan->workload,
                         .is_training = plan_is_of_training(plan->model)};
}

/* Chooses each tensor's device, by all the memory of a workload or else by weight. */
static bool spread(Placing *placing, const PlanOptions *options, Error *error) {
    Plan *plan = placing->plan;
    const Model *model = plan->model;
    const Devices *given = &placing->given;
    int *units = arena_array(&plan->arena, int, model_tensor_count(model));
    int unit_count = spread_find_units(model, units);
    int *unit_devices = arena_array(&plan->arena, int, unit_count);
    if (plan->workload.asked) {
        FitQuestion question = question_of(plan, options);
        question.tensor_sites = units;
        question.site_count = unit_count;
        question.deals_sites = true;
        question.devices = given->items;
        question.device_count = given->count;
        plan->answer = fit_answer(&question);
        unit_devices = plan->answer->site_devices;
    } else {
        spread_by_weight(model, units, unit_count, given->items, given->count, unit_devices);
    }
    placing->dealt = arena_array(&plan->arena, int, model_tensor_count(model));
    for (int i = 0; i < model_tensor_count(model); i++)
        placing->dealt[i] = unit_devices[units[i]];
    for (int i = 0; i < given->count; i++) { /* even one that stays empty */
        int device = device_number(placing, given->items[i].name);
        if (plan->answer)
            plan->devices.items[device].usage = plan->answer->usages[i];
    }
    return spread_to_rules(model, placing->dealt, given->items, given->count, &plan->arena,
                           &plan->spread, error) &&
           read_rules(placing, plan->spread.items, plan->spread.count, error);
}

static void answer_as_placed(Plan *plan, const PlanOptions *options) {
    Device *devices = arena_array(&plan->arena, Device, plan->devices.count);
    for (int i = 0; i < plan->devices.count; i++)
        devices[i] = (Device){.name = plan->devices.items[i].name,
                              .capacity = plan->devices.items[i].capacity};
    FitQuestion question = question_of(plan, options);
    question.tensor_sites = plan->tensor_devices;
    question.site_count = plan->devices.count;
    question.devices = devices;
    question.device_count = plan->devices.count;
    plan->answer = fit_answer(&question);
    for (int i = 0; i < plan->devices.count; i++)
        plan->devices.items[i].usage = plan->answer->usages[i];
}

static bool asks_only_of_devices(const Workload *work) {
    return !work->context && !work->batch && !work->packing && !work->cache_dtype &&
           !work->training && work->split == SPLIT_LAYERS;
}

static bool take_workload(Plan *plan, const PlanOptions *options, Error *error) {
    Workload *work = &plan->workload;
    *work = options->workload;
    work->asked |= devices_are_counted(options->capacities, options->capacity_count);
    if (work->asked && asks_only_of_devices(work) && plan_is_of_training(plan->model)) {
        plan->reserve = workload_reserve(work); /* beside what the process really holds */
        work->asked = false;
    }
    if (work->asked && options->bindings)
        fit_take_sizes(work, options->bindings);
    if (work->split != SPLIT_LAYERS && options->place_count)
        return fail(error,
                    "--split %s shares every layer among all devices, so it takes no --place",
                    split_names[work->split]);
    if (work->split != SPLIT_LAYERS && !options->capacity_count)
        return fail(error, "--split %s needs the devices, as in --capacity 8x80GiB",
                    split_names[work->split]);
    return workload_check(work, error);
}

static bool place(Placing *placing, const PlanOptions *options, Error *error) {
    Plan *plan = placing->plan;
    Devices *given = &placing->given;
    if (!take_workload(plan, options, error) ||
        !devices_read(options->capacities, options->capacity_count, &plan->arena, given, error))
        return false;
    bool spreads = !options->place_count && given->count &&
                   (plan->workload.asked || plan->reserve ||
                    asks_to_spread(plan->model, given->items, given->count));
    device_number(placing, "cpu");
    bool has_rules = spreads ? spread(placing, options, error)
                             : read_rules(placing, (const char *const *)options->places,
                                          options->place_count, error);
    if (!has_rules || !apply_rules(placing, error))
        return false;
    set_known_capacities(placing);
    for (int i = 0; i < given->count; i++)
        if (!set_capacity(placing, &given->items[i], error))
            return false;
    if (plan->workload.asked && !spreads)
        answer_as_placed(plan, options);
    return true;
}

bool plan_place(Plan *plan, const PlanOptions *options, Error *error) {
    Placing placing = {.plan = plan};
    bool ok = place(&placing, options, error);
    vec_free(&placing.given);
    map_free(&placing.device_numbers);
    return ok;
}

#include "analysis/graph/homes.h"

int home_of_both(const Model *model, int a, int b) {
    if (a == NONE || b == NONE)
        return MAX(a, b);
    while (a != b) {
        if (a > b)
            a = model_module(model, a)->parent;
        else
            b = model_module(model, b)->parent;
    }
    return a;
}

int home_below(const Model *model, int parent, int module) {
    while (module > parent && model_module(model, module)->parent != parent)
        module = model_module(model, module)->parent;
    return module > parent ? module : NONE;
}

/* What feeds a loose op where no op with a module does. The later wins here too. */
enum { FED_BY_WEIGHTS = -2, FED_BY_INPUTS = -1 };

typedef struct {
    const Model *model;
    int block;
    int base;     /* the module that holds all of the block's ops */
    int *feeders; /* by op: the step of the latest op with a module that feeds it */
    int *users;   /* by op: the module that holds all of the nearest such ops after it */
    bool names_are_scopes;
} Adoption;

/* Where names are scopes, an op without one has only a guess for its module. */
static bool is_loose(const Adoption *adoption, const Op *op) {
    return op->module == adoption->base || (adoption->names_are_scopes && *op->name != '/');
}

static int feeder_of(const Adoption *adoption, int index) {
    const Graph *graph = adoption->model->graph;
    const Value *value = index == NONE ? NULL : &graph->values.items[index];
    if (!value || value->tensor != NONE)
        return FED_BY_WEIGHTS;
    if (value->producer == NONE || value->block != adoption->block)
        return FED_BY_INPUTS;
    const Op *producer = &graph->ops.items[value->producer];
    return is_loose(adoption, producer) ? adoption->feeders[value->producer] : producer->step;
}

static int module_after(const Adoption *adoption, int index) {
    const Graph *graph = adoption->model->graph;
    if (index == NONE)
        return NONE;
    const Value *value = &graph->values.items[index];
    int all = value->is_output ? adoption->base : NONE;
    for (int i = 0; i < value->consumer_count && all != adoption->base; i++) {
        const Op *user = &graph->ops.items[value->consumers[i]];
        int module = user->block == adoption->block ? user->module : adoption->base;
        if (user->block == adoption->block && is_loose(adoption, user))
            module = adoption->users[value->consumers[i]];
        all = home_of_both(adoption->model, all, module);
    }
    return all;
}

/* A path leads out of this module, through the op and back, so it would otherwise be split. */
static int home_of_loose(const Adoption *adoption, int index) {
    const Model *model = adoption->model;
    const Op *ops = model->graph->ops.items;
    int feeder = adoption->feeders[index];
    int around = adoption->users[index];
    if (around == NONE || feeder == FED_BY_INPUTS)
        return ops[index].module;
    if (feeder != FED_BY_WEIGHTS) {
        int before = model->graph->blocks.items[adoption->block].ops.items[feeder];
        around = home_of_both(model, around, ops[before].module);
    }
    /* PyTorch loses the scope only in modules that are not part of the model, and a layer without
     * children calls none: that one has been called twice. */
    bool is_sure =
        text_equal(ops[index].domain, "aten") && !model_module(model, around)->child_count;
    return is_sure || model_contains(model, around, ops[index].module) ? ops[index].module : around;
}

static void adopt(Adoption *adoption, int *homes) {
    const Model *model = adoption->model;
    const Graph *graph = model->graph;
    const Indices *ops = &graph->blocks.items[adoption->block].ops;
    adoption->base = NONE;
    for (int i = 0; i < ops->count; i++)
        adoption->base = home_of_both(model, adoption->base, homes[ops->items[i]]);
    for (int i = 0; i < ops->count; i++) {
        const Op *op = &graph->ops.items[ops->items[i]];
        int *latest = &adoption->feeders[ops->items[i]];
        for (int k = 0; is_loose(adoption, op) && k < op_need_count(op); k++) {
            int feeder = feeder_of(adoption, op_need(op, k));
            *latest = MAX(*latest, feeder);
        }
    }
    for (int i = ops->count - 1; i >= 0; i--) {
        int index = ops->items[i];
        const Op *op = &graph->ops.items[index];
        if (!is_loose(adoption, op))
            continue;
        int *users = &adoption->users[index];
        for (int k = 0; k < op->outputs.count; k++)
            *users = home_of_both(model, *users, module_after(adoption, op->outputs.items[k]));
        homes[index] = home_of_loose(adoption, index);
    }
}

int *homes_find(const Model *model) {
    const Graph *graph = model->graph;
    int *homes = mem_array(int, graph->ops.count);
    Adoption adoption = {.model = model,
                         .feeders = mem_array(int, graph->ops.count),
                         .users = mem_array(int, graph->ops.count)};
    int scoped = 0;
    for (int i = 0; i < graph->ops.count; i++) {
        if (*graph->ops.items[i].name == '/')
            scoped++;
        homes[i] = graph->ops.items[i].module;
        adoption.feeders[i] = FED_BY_WEIGHTS;
        adoption.users[i] = NONE;
    }
    adoption.names_are_scopes = scoped > graph->ops.count / 2;
    for (adoption.block = 0; adoption.block < graph->blocks.count; adoption.block++)
        adopt(&adoption, homes);
    free(adoption.feeders);
    free(adoption.users);
    return homes;
}

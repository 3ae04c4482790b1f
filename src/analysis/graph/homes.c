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

typedef struct {
    const Model *model;
    int block;
    int base;     /* the module that holds all of the block's ops */
    int *feeders; /* by op: the module that holds the nearest ops before it that have one */
    int *users;   /* likewise after it */
    bool names_are_scopes;
} Adoption;

/* Where names are scopes, an op without one has only a guess for its module. */
static bool is_loose(const Adoption *adoption, const Op *op) {
    return op->module == adoption->base || (adoption->names_are_scopes && *op->name != '/');
}

static int module_before(const Adoption *adoption, int index) {
    const Graph *graph = adoption->model->graph;
    const Value *value = index == NONE ? NULL : &graph->values.items[index];
    if (!value || value->tensor != NONE)
        return NONE;
    if (value->producer == NONE || value->block != adoption->block)
        return adoption->base;
    const Op *producer = &graph->ops.items[value->producer];
    return is_loose(adoption, producer) ? adoption->feeders[value->producer] : producer->module;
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

static void adopt(Adoption *adoption, int *homes) {
    const Model *model = adoption->model;
    const Graph *graph = model->graph;
    const Indices *ops = &graph->blocks.items[adoption->block].ops;
    adoption->base = NONE;
    for (int i = 0; i < ops->count; i++)
        adoption->base = home_of_both(model, adoption->base, homes[ops->items[i]]);
    for (int i = 0; i < ops->count; i++) {
        const Op *op = &graph->ops.items[ops->items[i]];
        int *feeders = &adoption->feeders[ops->items[i]];
        for (int k = 0; is_loose(adoption, op) && k < op_need_count(op); k++)
            *feeders = home_of_both(model, *feeders, module_before(adoption, op_need(op, k)));
    }
    for (int i = ops->count - 1; i >= 0; i--) {
        int index = ops->items[i];
        const Op *op = &graph->ops.items[index];
        if (!is_loose(adoption, op))
            continue;
        int *users = &adoption->users[index];
        for (int k = 0; k < op->outputs.count; k++)
            *users = home_of_both(model, *users, module_after(adoption, op->outputs.items[k]));
        /* PyTorch knows which module ran an op of the forward pass. */
        bool is_sure = text_equal(op->domain, "aten") && !op->backward;
        int around = home_of_both(model, adoption->feeders[index], *users);
        if (*users != NONE && !is_sure && !model_contains(model, around, op->module))
            homes[index] = around;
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
        adoption.feeders[i] = NONE;
        adoption.users[i] = NONE;
    }
    adoption.names_are_scopes = scoped > graph->ops.count / 2;
    for (adoption.block = 0; adoption.block < graph->blocks.count; adoption.block++)
        adopt(&adoption, homes);
    free(adoption.feeders);
    free(adoption.users);
    return homes;
}

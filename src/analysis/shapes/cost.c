/* Sums costs by module. Those of ops are found along with the shapes, since the same op of a
 * function has other shapes in each call. */
#include "analysis/shapes/inference.h"

#include <float.h>

void cost_add(Cost *sum, const Cost *more) {
    sum->flops = MIN(sum->flops + more->flops, DBL_MAX);
    sum->bytes = capped_add(sum->bytes, more->bytes);
    sum->flops_lower_bound |= more->flops_lower_bound;
    sum->bytes_lower_bound |= more->bytes_lower_bound;
    sum->waits |= more->waits;
}

Cost cost_least(const Cost *a, const Cost *b) {
    return (Cost){MIN(a->flops, b->flops), MIN(a->bytes, b->bytes),
                  a->flops_lower_bound || b->flops_lower_bound || a->flops != b->flops,
                  a->bytes_lower_bound || b->bytes_lower_bound || a->bytes != b->bytes,
                  a->waits | b->waits};
}

int64_t cost_value_bytes(const ValueType *type, bool *lower_bound) {
    if (type->rank == NONE || type->container || !type->dtype || !type->dtype->block_bytes) {
        *lower_bound = true;
        return 0;
    }
    int64_t count = 1;
    for (int axis = 0; axis < type->rank; axis++)
        if (type->dims[axis].size >= 0)
            count = capped_mul(count, type->dims[axis].size);
        else
            *lower_bound = true;
    int64_t bytes = dtype_bytes(type->dtype, count);
    *lower_bound |= bytes == INT64_MAX || count == INT64_MAX;
    return bytes;
}

/* An op of a subgraph counts in the modules around it up to the one that has its owner, whose own
 * cost includes it. */
static void add_subgraphs(const Model *model, Costs *costs) {
    const Graph *graph = model->graph;
    bool *runs = mem_array(bool, graph->blocks.count);
    runs[MAIN_BLOCK] = true;
    for (int i = MAIN_BLOCK + 1; i < graph->blocks.count; i++) {
        const Block *block = &graph->blocks.items[i];
        runs[i] = block->owner != NONE && block->parent != NONE && runs[block->parent];
        if (!runs[i])
            continue;
        int outer = graph->ops.items[block->owner].module;
        for (int k = 0; k < block->ops.count; k++) {
            int op = block->ops.items[k];
            for (int at = graph->ops.items[op].module; !model_contains(model, at, outer);
                 at = model_module(model, at)->parent)
                cost_add(&costs->modules[at], &costs->ops[op]);
        }
    }
    free(runs);
}

Costs *costs_compute(const Model *model, const Shapes *shapes) {
    const Graph *graph = model->graph;
    Costs *costs = mem_new(Costs);
    costs->ops = mem_array(Cost, graph ? graph->ops.count : 0);
    costs->modules = mem_array(Cost, model_module_count(model));
    if (!graph)
        return costs;
    Shapes *own = shapes ? NULL : shapes_infer(model, NULL, NULL, &(Error){0});
    memcpy(costs->ops, (shapes ? shapes : own)->costs, graph->ops.count * sizeof(Cost));
    shapes_free(own);
    for (int i = 0; i < graph->ops.count; i++)
        if (graph->ops.items[i].block == MAIN_BLOCK)
            cost_add(&costs->modules[graph->ops.items[i].module], &costs->ops[i]);
    for (int i = model_module_count(model) - 1; i > ROOT_MODULE; i--)
        cost_add(&costs->modules[model_module(model, i)->parent], &costs->modules[i]);
    add_subgraphs(model, costs);
    return costs;
}

void costs_free(Costs *costs) {
    if (!costs)
        return;
    free(costs->ops);
    free(costs->modules);
    free(costs);
}

/* Cuts the graph into segments, and finds what passes between modules. */
#include "analysis/plan/plan.h"
#include "analysis/graph/plumbing.h"
#include "base/indices.h"

static bool is_accelerator(const Plan *plan, int device) {
    return device_is_accelerator(plan->devices.items[device].name);
}

/* An op joins the open segment on its device, unless it needs one that started later. */
static void assign_segment(Plan *plan, int index, int *open_segments) {
    const Graph *graph = plan->model->graph;
    const Op *op = &graph->ops.items[index];
    int device = plan->op_devices[index];
    int *open = &open_segments[device];
    for (int k = 0; k < op_need_count(op); k++) {
        int before = op_supplier(graph, op, k);
        if (before != NONE && plan->op_segments[before] > *open)
            *open = NONE;
    }
    vec_reserve(&plan->segments, plan->segments.count + 1);
    if (*open == NONE) {
        *open = plan->segments.count++;
        plan->segments.items[*open] = (PlanSegment){.device = device};
    }
    int layer = 0;
    for (int k = 0; k < op_need_count(op); k++) {
        int before = op_supplier(graph, op, k);
        if (before != NONE && plan->op_segments[before] == *open)
            layer = MAX(layer, plan->op_layers[before] + 1);
    }
    PlanSegment *segment = &plan->segments.items[*open];
    plan->op_segments[index] = *open;
    plan->op_layers[index] = layer;
    segment->layer_count = MAX(segment->layer_count, layer + 1);
    vec_push(&segment->ops, index);
    for (int k = 0; k < op->outputs.count; k++)
        segment->makes_output |=
            op->outputs.items[k] != NONE && graph->values.items[op->outputs.items[k]].is_output;
}

static int by_layer(int a, int b, void *context) {
    const Plan *plan = context;
    const Op *ops = plan->model->graph->ops.items;
    return plan->op_layers[a] != plan->op_layers[b]
               ? COMPARE(plan->op_layers[a], plan->op_layers[b])
               : COMPARE(ops[a].step, ops[b].step);
}

static void link_segment(Plan *plan, int index) {
    const Graph *graph = plan->model->graph;
    PlanSegment *segment = &plan->segments.items[index];
    for (int i = 0; i < segment->ops.count; i++) {
        const Op *op = &graph->ops.items[segment->ops.items[i]];
        for (int k = 0; k < op_need_count(op); k++) {
            int before = op_supplier(graph, op, k);
            int from = before == NONE ? index : plan->op_segments[before];
            PlanSegment *earlier = &plan->segments.items[from];
            bool linked = earlier->dependents.count && *vec_last(&earlier->dependents) == index;
            if (from == index || linked)
                continue;
            vec_push(&earlier->dependents, index);
            vec_push(&segment->predecessors, from);
            earlier->needs_fence |=
                earlier->device != segment->device && is_accelerator(plan, earlier->device);
            segment->stage = MAX(segment->stage, earlier->stage + 1);
        }
    }
    segment->needs_fence = segment->makes_output && is_accelerator(plan, segment->device);
    plan->stage_count = MAX(plan->stage_count, segment->stage + 1);
    sort_indices(segment->ops.items, segment->ops.count, by_layer, plan);
}

static void find_segments(Plan *plan) {
    const Indices *ops = &plan->model->graph->blocks.items[MAIN_BLOCK].ops;
    int *open_segments = arena_nones(&plan->arena, plan->devices.count);
    for (int i = 0; i < ops->count; i++)
        assign_segment(plan, ops->items[i], open_segments);
    for (int i = 0; i < plan->segments.count; i++)
        link_segment(plan, i);
}

/* Each is by module, after one place for the graph's own inputs and outputs. */
typedef struct {
    int *entering, *leaving; /* ports in use */
    int *latest;             /* 1 + the last value that entered */
} Ports;

static void connect_value(Plan *plan, const Ports *ports, int index) {
    const Graph *graph = plan->model->graph;
    const Value *value = &graph->values.items[index];
    int from = value->producer == NONE ? NONE : graph->ops.items[value->producer].module;
    int port = NONE;
    int ends = value->is_output ? value->consumer_count + 1 : value->consumer_count;
    for (int i = 0; i < ends; i++) {
        int to = i < value->consumer_count ? graph->ops.items[value->consumers[i]].module : NONE;
        if (to == from || ports->latest[to + 1] == index + 1)
            continue;
        ports->latest[to + 1] = index + 1;
        if (port == NONE)
            port = ports->leaving[from + 1]++;
        int entry_port = ports->entering[to + 1]++;
        vec_push(&plan->connections, {index, from, port, to, entry_port});
    }
}

static void find_connections(Plan *plan) {
    const Graph *graph = plan->model->graph;
    int places = model_module_count(plan->model) + 1;
    Ports ports = {arena_array(&plan->arena, int, places), arena_array(&plan->arena, int, places),
                   arena_array(&plan->arena, int, places)};
    for (int i = 0; i < graph->values.count; i++) {
        const Value *value = &graph->values.items[i];
        bool flows = value->role == VALUE_INPUT || value->role == VALUE_RESULT;
        if (value->block == MAIN_BLOCK && value->tensor == NONE && flows)
            connect_value(plan, &ports, i);
    }
}

static void bind_workload(Plan *plan, const Bindings *given) {
    Bindings bindings = {0};
    for (int i = 0; given && i < given->count; i++)
        vec_push(&bindings, given->items[i]);
    fit_bind_sizes(plan->model, &plan->workload, &bindings);
    plan->own_shapes = shapes_infer(plan->model, &bindings, NULL, &(Error){0});
    plan->own_costs = costs_compute(plan->model, plan->own_shapes);
    plan->shapes = plan->own_shapes;
    vec_free(&bindings);
}

/* A graph that a file or a process gave has all that a run needs. Any other runs without a cache.
 */
static void admit_unknowns(Plan *plan) {
    const Model *model = plan->model;
    bool is_whole_run =
        model->graph && (model->graph->origin == ORIGIN_FILE || model_is_live(model));
    if (plan->answer) {
        memcpy(plan->unknown, plan->answer->unknown, sizeof plan->unknown);
    } else {
        plan->unknown[USE_ACTIVATIONS] = !model->graph;
        plan->unknown[USE_CACHE] = !is_whole_run && !plan->has_gradients && fit_has_cache(model);
    }
    bool has_unknown = memchr(plan->unknown, true, sizeof plan->unknown);
    for (int i = 0; i < plan->devices.count; i++)
        plan->devices.items[i].lower_bound |=
            has_unknown && plan_device_use(&plan->devices.items[i]);
}

Plan *plan_new(const Model *model, const Shapes *shapes, const PlanOptions *options, Error *error) {
    Plan *plan = mem_new(Plan);
    const Graph *graph = model->graph;
    int ops = graph ? graph->ops.count : 0;
    plan->model = model;
    plan->shapes = shapes;
    plan->tensor_devices = arena_array(&plan->arena, int, model_tensor_count(model));
    plan->value_devices = arena_array(&plan->arena, int, graph ? graph->values.count : 0);
    plan->op_devices = arena_array(&plan->arena, int, ops);
    plan->op_segments = arena_array(&plan->arena, int, ops);
    plan->op_layers = arena_array(&plan->arena, int, ops);
    if (!plan_place(plan, options, error)) {
        plan_free(plan);
        return NULL;
    }
    if (graph) {
        find_segments(plan);
        find_connections(plan);
    }
    if (graph && plan->answer)
        bind_workload(plan, options->bindings);
    if (!plan->answer)
        plan_measure_held(plan);
    if (graph)
        plan_measure_activations(plan);
    admit_unknowns(plan);
    return plan;
}

void plan_free(Plan *plan) {
    if (!plan)
        return;
    for (int i = 0; i < plan->segments.count; i++) {
        vec_free(&plan->segments.items[i].ops);
        vec_free(&plan->segments.items[i].predecessors);
        vec_free(&plan->segments.items[i].dependents);
    }
    fit_answer_free(plan->answer);
    costs_free(plan->own_costs);
    shapes_free(plan->own_shapes);
    vec_free(&plan->spread);
    vec_free(&plan->devices);
    vec_free(&plan->segments);
    vec_free(&plan->connections);
    vec_free(&plan->transfers);
    arena_free(&plan->arena);
    free(plan);
}

PlanDevice plan_all_devices(const Plan *plan) {
    PlanDevice all = {0};
    for (int i = 0; i < plan->devices.count; i++) {
        const PlanDevice *device = &plan->devices.items[i];
        bool known = all.capacity != NONE && device->capacity != NONE;
        usage_merge(&all.usage, &device->usage);
        all.capacity = known ? capped_add(all.capacity, device->capacity) : NONE;
        all.lower_bound |= device->lower_bound;
    }
    return all;
}

bool plan_fits(const Plan *plan) {
    for (int i = 0; i < plan->devices.count; i++)
        if (plan_device_overflows(&plan->devices.items[i]))
            return false;
    return true;
}

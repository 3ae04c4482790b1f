/* Weights and the peak of live activations on each device, and what crosses between them.
 * A value lives from the op that makes it to the last that uses it; the graph's inputs are there
 * from the start and its outputs stay. A copy on another device lives from first to last use. */
#include "analysis/plan/plan.h"

typedef struct {
    int time; /* twice the step; a release comes half a step later */
    int device;
    int64_t bytes;
} Event;

typedef struct {
    Plan *plan;
    int *last_use;      /* by value, as a step */
    int *copy_last_use; /* by transfer */
    Map copies;         /* (value, device) to its transfer */
    VEC(Event) events;
} Timeline;

static void add_weights(Plan *plan) {
    const Model *model = plan->model;
    Map counted = {0}; /* tied tensors that are sent apart take room on both devices */
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        PlanDevice *device = &plan->devices.items[plan->tensor_devices[i]];
        if (tensor->piece_of != NONE)
            continue;
        if (tensor->tied_to != NONE) {
            int *seen = map_entry(&counted, tensor->tied_to, device->name, strlen(device->name));
            bool beside_owner = plan->tensor_devices[tensor->tied_to] == plan->tensor_devices[i];
            if (*seen != NONE || beside_owner)
                continue;
            *seen = i;
        }
        device->weights = capped_add(device->weights, tensor_bytes(tensor));
        device->lower_bound |= !tensor_is_sized(tensor);
    }
    map_free(&counted);
}

static int64_t bytes_of(const Plan *plan, int value, bool *lower_bound) {
    return cost_value_bytes(shapes_type(plan->shapes, plan->model->graph, value), lower_bound);
}

static void use_value(Timeline *timeline, int value, int op) {
    Plan *plan = timeline->plan;
    int step = plan->model->graph->ops.items[op].step;
    int to = plan->op_devices[op];
    timeline->last_use[value] = MAX(timeline->last_use[value], step);
    if (plan->value_devices[value] == to)
        return;
    const char *name = plan->devices.items[to].name;
    int *copy = map_entry(&timeline->copies, value, name, strlen(name));
    if (*copy == NONE) {
        Transfer transfer = {value, plan->value_devices[value], to, op, 0, false};
        transfer.bytes = bytes_of(plan, value, &transfer.lower_bound);
        PlanSegment *segment = &plan->segments.items[plan->op_segments[op]];
        segment->bytes_in = capped_add(segment->bytes_in, transfer.bytes);
        segment->lower_bound |= transfer.lower_bound;
        *copy = plan->transfers.count;
        vec_push(&plan->transfers, transfer);
    }
    timeline->copy_last_use[*copy] = step;
}

static void add_life(Timeline *timeline, int value, int device, int first, int last) {
    int64_t bytes =
        bytes_of(timeline->plan, value, &timeline->plan->devices.items[device].lower_bound);
    vec_push(&timeline->events, {2 * first, device, bytes});
    vec_push(&timeline->events, {2 * MAX(first, last) + 1, device, -bytes});
}

static int by_time(const void *a, const void *b) {
    return COMPARE(((const Event *)a)->time, ((const Event *)b)->time);
}

static void find_peaks(Timeline *timeline) {
    Plan *plan = timeline->plan;
    int64_t *live = mem_array(int64_t, plan->devices.count);
    vec_reserve(&timeline->events, 1);
    qsort(timeline->events.items, timeline->events.count, sizeof(Event), by_time);
    for (int i = 0; i < timeline->events.count; i++) {
        Event event = timeline->events.items[i];
        if (event.bytes > 0)
            live[event.device] = capped_add(live[event.device], event.bytes);
        else
            live[event.device] = MAX(live[event.device] + event.bytes, 0);
        int64_t *peak = &plan->devices.items[event.device].activations;
        *peak = MAX(*peak, live[event.device]);
    }
    free(live);
}

void plan_measure_memory(Plan *plan) {
    add_weights(plan);
    const Graph *graph = plan->model->graph;
    if (!graph)
        return;
    const Indices *ops = &graph->blocks.items[MAIN_BLOCK].ops;
    size_t needs = 0;
    for (int i = 0; i < ops->count; i++)
        needs += op_need_count(&graph->ops.items[ops->items[i]]);
    Timeline timeline = {.plan = plan,
                         .last_use = mem_array(int, graph->values.count),
                         .copy_last_use = mem_array(int, needs)};
    for (int i = 0; i < ops->count; i++) {
        const Op *op = &graph->ops.items[ops->items[i]];
        for (int k = 0; k < op_need_count(op); k++)
            if (op_need(op, k) != NONE)
                use_value(&timeline, op_need(op, k), ops->items[i]);
    }
    for (int i = 0; i < graph->values.count; i++) {
        const Value *value = &graph->values.items[i];
        if (value->block != MAIN_BLOCK || value->tensor != NONE)
            continue;
        int first = value->producer == NONE ? 0 : graph->ops.items[value->producer].step;
        int last = value->is_output ? ops->count : timeline.last_use[i];
        add_life(&timeline, i, plan->value_devices[i], first, last);
    }
    for (int i = 0; i < plan->transfers.count; i++) {
        const Transfer *copy = &plan->transfers.items[i];
        add_life(&timeline, copy->value, copy->to, graph->ops.items[copy->op].step,
                 timeline.copy_last_use[i]);
    }
    find_peaks(&timeline);
    free(timeline.last_use);
    free(timeline.copy_last_use);
    vec_free(&timeline.events);
    map_free(&timeline.copies);
}

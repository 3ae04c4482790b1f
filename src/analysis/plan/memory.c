/* The peak of live activations on each device, and what crosses between them.
 * A value lives from the op that makes it to the last that uses it or a view of it; the graph's
 * inputs are there from the start and its outputs stay. A copy on another device lives from first
 * to last use. */
#include "analysis/graph/views.h"
#include "analysis/plan/plan.h"
#include "architecture/gguf/activations.h"

typedef struct {
    int time; /* twice the step; a release comes half a step later */
    int device;
    int64_t bytes;
} Event;

typedef struct {
    Plan *plan;
    int *last_use;      /* by value, as a step */
    int *storage;       /* by value: the one that it is a view of, or itself */
    int *copy_last_use; /* by transfer */
    Map copies;         /* (value, device) to its transfer */
    VEC(Event) events;
} Timeline;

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
        int64_t *peak = &plan->devices.items[event.device].usage.bytes[USE_ACTIVATIONS];
        *peak = MAX(*peak, live[event.device]);
    }
    free(live);
}

/* A view on another device than its source is a copy. */
static void find_storage(Timeline *timeline) {
    const Plan *plan = timeline->plan;
    const Graph *graph = plan->model->graph;
    const Indices *ops = &graph->blocks.items[MAIN_BLOCK].ops;
    for (int i = 0; i < graph->values.count; i++)
        timeline->storage[i] = i;
    for (int i = 0; i < ops->count; i++) {
        const Op *op = &graph->ops.items[ops->items[i]];
        int source = op->inputs.count ? op->inputs.items[0] : NONE;
        bool is_beside =
            source != NONE && plan->value_devices[source] == plan->op_devices[ops->items[i]];
        if (!is_beside || !op_makes_views(graph, op))
            continue;
        for (int k = 0; k < op->outputs.count; k++)
            if (op->outputs.items[k] != NONE)
                timeline->storage[op->outputs.items[k]] = timeline->storage[source];
    }
}

/* A parameter's gradient is an output of a recorded step, and is not counted twice. */
static bool is_counted_gradient(const Plan *plan, const Value *value) {
    return plan->has_gradients && value->is_output && value->producer != NONE &&
           plan->model->graph->ops.items[value->producer].backward;
}

/* llama.cpp's is among its graph's inputs, and stays from one evaluation to the next. */
static void count_cache(Plan *plan, bool *is_counted) {
    const Graph *graph = plan->model->graph;
    for (int i = 0; activations_are_of_ggml(plan->model) && i < graph->values.count; i++) {
        const Value *value = &graph->values.items[i];
        if (value->role != VALUE_INPUT || !activations_name_is_cache(value->name))
            continue;
        PlanDevice *device = &plan->devices.items[plan->value_devices[i]];
        usage_add(&device->usage, USE_CACHE, bytes_of(plan, i, &device->lower_bound));
        is_counted[i] = true;
    }
}

static void add_lives(Timeline *timeline) {
    const Plan *plan = timeline->plan;
    const Graph *graph = plan->model->graph;
    bool *is_counted = mem_array(bool, graph->values.count);
    count_cache(timeline->plan, is_counted);
    for (int i = 0; i < graph->values.count; i++) {
        const Value *value = &graph->values.items[i];
        int storage = timeline->storage[i];
        bool stays = value->is_output && value->block == MAIN_BLOCK;
        int last = stays ? graph->blocks.items[MAIN_BLOCK].ops.count : timeline->last_use[i];
        timeline->last_use[storage] = MAX(timeline->last_use[storage], last);
        is_counted[storage] |= is_counted_gradient(plan, value);
    }
    for (int i = 0; i < graph->values.count; i++) {
        const Value *value = &graph->values.items[i];
        bool is_own = timeline->storage[i] == i && value->tensor == NONE && !is_counted[i];
        int first = value->producer == NONE ? 0 : graph->ops.items[value->producer].step;
        if (value->block == MAIN_BLOCK && is_own)
            add_life(timeline, i, plan->value_devices[i], first, timeline->last_use[i]);
    }
    for (int i = 0; i < plan->transfers.count; i++) {
        const Transfer *copy = &plan->transfers.items[i];
        add_life(timeline, copy->value, copy->to, graph->ops.items[copy->op].step,
                 timeline->copy_last_use[i]);
    }
    free(is_counted);
}

void plan_measure_activations(Plan *plan) {
    const Graph *graph = plan->model->graph;
    const Indices *ops = &graph->blocks.items[MAIN_BLOCK].ops;
    size_t needs = 0;
    for (int i = 0; i < ops->count; i++)
        needs += op_need_count(&graph->ops.items[ops->items[i]]);
    Timeline timeline = {.plan = plan,
                         .last_use = mem_array(int, graph->values.count),
                         .storage = mem_array(int, graph->values.count),
                         .copy_last_use = mem_array(int, needs)};
    for (int i = 0; i < ops->count; i++) {
        const Op *op = &graph->ops.items[ops->items[i]];
        for (int k = 0; k < op_need_count(op); k++)
            if (op_need(op, k) != NONE)
                use_value(&timeline, op_need(op, k), ops->items[i]);
    }
    if (!plan->answer) {
        find_storage(&timeline);
        add_lives(&timeline);
        find_peaks(&timeline);
    }
    free(timeline.last_use);
    free(timeline.storage);
    free(timeline.copy_last_use);
    vec_free(&timeline.events);
    map_free(&timeline.copies);
}

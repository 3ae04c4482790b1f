/* Visits the ops in execution order, and gives each to its rule for shapes and its rule for cost.
 */
#include "analysis/shapes/inference.h"
#include "analysis/shapes/keras/keras.h"

enum { LATEST_OPSET = 1000, OPS_PER_STEP = 1024, SIZES_PER_VALUE = 16 };

/* What a visit takes from the budget. */
static int64_t work_of(const Op *op) {
    size_t letters = strlen(op->type) + (op->domain ? strlen(op->domain) : 0);
    return 1 + ((int64_t)op->inputs.count + op->outputs.count + op->attribute_count) / 8 +
           (int64_t)(letters / 64);
}

static void count_bytes(Call *call) {
    const Indices *outputs = &call->op->outputs;
    for (int i = 0; i < outputs->count; i++) {
        int value = outputs->items[i];
        if (value == NONE || call->inference->graph->values.items[value].tensor != NONE)
            continue;
        int64_t bytes = cost_value_bytes(&output(call, i)->type, &call->cost.bytes_lower_bound);
        call->cost.bytes = capped_add(call->cost.bytes, bytes);
    }
}

static uint64_t waits_of(const Fact *fact) {
    uint64_t waits = fact->type.rank == NONE ? OTHER_SIZES : 0;
    for (int axis = 0; axis < fact->type.rank; axis++)
        waits |= size_waits(dim_of(fact, axis));
    return waits;
}

static void note_waits(Call *call, bool has_rule) {
    const Op *op = call->op;
    for (int i = 0; call->cost.bytes_lower_bound && i < op->outputs.count; i++)
        if (op->outputs.items[i] != NONE)
            call->cost.waits |= waits_of(output(call, i));
    for (int i = 0; has_rule && call->cost.flops_lower_bound && i < op->inputs.count; i++)
        if (has_input(call, i))
            call->cost.waits |= waits_of(input(call, i));
}

/* An op that runs more than once is listed with the least that it costs. */
static void record_cost(Inference *inference, int op, Cost cost) {
    Cost *kept = &inference->shapes->costs[op];
    *kept = inference->costed[op] ? cost_least(kept, &cost) : cost;
    inference->costed[op] = true;
}

/* Subgraphs that no rule has entered still have ops to infer. */
static void enter_subgraphs(Call *call) {
    Inference *inference = call->inference;
    for (int k = 0;; k++) {
        int block = op_subgraph(call->op, k, NULL);
        if (block == NONE)
            return;
        const Indices *inputs = &inference->graph->blocks.items[block].inputs;
        for (int i = 0; i < inputs->count; i++)
            fact_assign(inference, inputs->items[i], &fact_unknown);
        run_block(inference, block, call->caller);
    }
}

static Cost run_op(Inference *inference, int index, const Call *caller, int64_t opset) {
    const Op *op = &inference->graph->ops.items[index];
    Call call = {.inference = inference,
                 .algebra = &inference->algebra,
                 .op = op,
                 .caller = caller,
                 .opset = opset};
    for (int i = 0; i < op->outputs.count; i++)
        if (op->outputs.items[i] != NONE)
            inference->current[op->outputs.items[i]] = NULL;
    const Rule *rule = rulebook_find(&inference->for_shapes, op);
    if (op->function != NONE)
        call_function(&call);
    else if (rule)
        rule->apply(&call);
    if (!call.entered)
        enter_subgraphs(&call);
    for (int i = 0; i < op->outputs.count; i++)
        if (op->outputs.items[i] != NONE && !inference->current[op->outputs.items[i]])
            put_fact(&call, i, &fact_unknown);
    if (!call.entered) {
        rule = op->function == NONE ? rulebook_find(&inference->for_flops, op) : NULL;
        if (rule)
            rule->apply(&call);
        call.cost.flops_lower_bound |= !rule;
        count_bytes(&call);
        note_waits(&call, rule);
    }
    record_cost(inference, index, call.cost);
    return call.cost;
}

Cost run_block(Inference *inference, int index, const Call *caller) {
    const Block *block = &inference->graph->blocks.items[index];
    Cost cost = {0};
    inference->running[index] = true;
    inference->depth++;
    inference->budget -= 1 + block->inputs.count + block->outputs.count;
    for (int i = 0; i < block->ops.count && !inference->cancelled; i++) {
        const Op *op = &inference->graph->ops.items[block->ops.items[i]];
        Cost own = run_op(inference, block->ops.items[i], caller,
                          block->opset ? block->opset : LATEST_OPSET);
        cost_add(&cost, &own);
        inference->budget -= work_of(op);
        if (i == 0 || i % OPS_PER_STEP == OPS_PER_STEP - 1) {
            int done = index == MAIN_BLOCK ? MIN(i, OPS_PER_STEP) : 0;
            if (!progress_step(inference->progress, done, inference->error))
                inference->cancelled = true;
        }
    }
    inference->depth--;
    inference->running[index] = false;
    return cost;
}

/* A call that was not entered leaves nothing sure about what any function computes. */
static void forget_functions(Inference *inference) {
    const Graph *graph = inference->graph;
    bool *inside = mem_array(bool, graph->blocks.count);
    for (int i = MAIN_BLOCK + 1; i < graph->blocks.count; i++)
        inside[i] = graph->blocks.items[i].parent == NONE || inside[graph->blocks.items[i].parent];
    for (int i = 0; i < graph->values.count; i++)
        if (inside[graph->values.items[i].block])
            inference->shapes->facts[i] = NULL;
    for (int i = 0; i < graph->ops.count; i++)
        if (inside[graph->ops.items[i].block])
            inference->costed[i] = false;
    free(inside);
}

static void run_graph(Inference *inference) {
    const Graph *graph = inference->graph;
    const Block *main = &graph->blocks.items[MAIN_BLOCK];
    inference->budget = LIMIT_EXTRA_VISITS + graph->values.count + graph->blocks.count;
    inference->room = LIMIT_EXTRA_SIZES + SIZES_PER_VALUE * (int64_t)graph->values.count;
    for (int i = 0; i < graph->ops.count; i++)
        inference->budget += work_of(&graph->ops.items[i]);
    progress_start(inference->progress, main->ops.count);
    for (int i = 0; i < main->inputs.count; i++)
        fact_of_value(inference, main->inputs.items[i]);
    run_block(inference, MAIN_BLOCK, NULL);
    if (inference->skipped_call)
        forget_functions(inference);
    for (int i = 0; i < graph->values.count; i++)
        if (!inference->shapes->facts[i] && graph->values.items[i].tensor == NONE)
            fact_assign(inference, i, &fact_unknown);
    for (int i = 0; i < graph->ops.count; i++)
        if (!inference->costed[i])
            inference->shapes->costs[i] = COST_UNKNOWN;
}

static void add_rules(Inference *inference) {
    static const Rule *const tables[] = {elementwise_rules, layout_rules,     indexing_rules,
                                         source_rules,      reduction_rules,  window_rules,
                                         product_rules,     sequence_rules,   control_rules,
                                         tflite_rules,      tflite_twin_rules};
    for (int i = 0; i < COUNT_OF(tables); i++)
        rulebook_add(&inference->for_shapes, tables[i]);
    rulebook_add(&inference->for_flops, flops_rules);
    keras_add_rules(inference);
}

Shapes *shapes_infer(const Model *model, const Bindings *bindings, Progress *progress,
                     Error *error) {
    Shapes *shapes = mem_new(Shapes);
    const Graph *graph = model->graph;
    if (!graph)
        return shapes;
    shapes->facts = arena_array(&shapes->arena, const Fact *, graph->values.count);
    shapes->costs = arena_array(&shapes->arena, Cost, graph->ops.count);
    Inference inference = {.model = model,
                           .graph = graph,
                           .shapes = shapes,
                           .arena = &shapes->arena,
                           .algebra.arena = &shapes->arena,
                           .current = mem_array(const Fact *, graph->values.count),
                           .costed = mem_array(bool, graph->ops.count),
                           .running = mem_array(bool, graph->blocks.count),
                           .progress = progress,
                           .error = error};
    size_names_init(&inference.names, graph, &inference.algebra, bindings);
    add_rules(&inference);
    run_graph(&inference);
    note_open_sizes(&inference);
    size_names_free(&inference.names);
    algebra_free(&inference.algebra);
    shapes_free(inference.unbound);
    plumbing_free(&inference.plumbing);
    rulebook_free(&inference.for_shapes);
    rulebook_free(&inference.for_flops);
    free(inference.current);
    free(inference.costed);
    free(inference.running);
    if (!inference.cancelled)
        return shapes;
    shapes_free(shapes);
    return NULL;
}

void shapes_free(Shapes *shapes) {
    if (!shapes)
        return;
    map_free(&shapes->data_names);
    arena_free(&shapes->arena);
    free(shapes);
}

const ValueType *shapes_type(const Shapes *shapes, const Graph *graph, int value) {
    return shapes && shapes->facts[value] ? &shapes->facts[value]->type
                                          : &graph->values.items[value].type;
}

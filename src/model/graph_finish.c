/* Turns the ops and values that a loader listed into a graph that can be walked either way. */
#include "model/graph.h"

/* Also counts each value's uses, for link_consumers: a pass over a large graph is dear. */
static void link_producers(Model *model) {
    Graph *graph = model->graph;
    for (int i = 0; i < graph->ops.count; i++) {
        const Op *op = &graph->ops.items[i];
        for (int k = 0; k < op->outputs.count; k++)
            if (op->outputs.items[k] != NONE)
                graph->values.items[op->outputs.items[k]].producer = i;
        for (int k = 0, block; (block = op_subgraph(op, k, NULL)) != NONE; k++)
            graph->blocks.items[block].owner = i;
        for (int k = 0; k < op->inputs.count; k++)
            if (op->inputs.items[k] != NONE)
                graph->values.items[op->inputs.items[k]].consumer_count++;
        graph->blocks.items[op->block].ops.count++;
    }
    bool nested = graph->blocks.count > 1;
    for (int i = 0; i < graph->blocks.count; i++) {
        Indices *ops = &graph->blocks.items[i].ops;
        *ops = (Indices){arena_array(&model->arena, int, ops->count), 0};
    }
    for (int i = 0; i < graph->ops.count; i++) {
        Indices *ops = &graph->blocks.items[nested ? graph->ops.items[i].block : MAIN_BLOCK].ops;
        ops->items[ops->count++] = i;
    }
}

typedef struct {
    Graph *graph;
    IntVec found;
    int *taken_by; /* for each value, 1 + the last op that captured it */
} Captures;

static void capture(Captures *captures, int owner, int block, int value) {
    if (value != NONE && captures->graph->values.items[value].block != block &&
        captures->taken_by[value] != owner + 1) {
        captures->taken_by[value] = owner + 1;
        vec_push(&captures->found, value);
    }
}

static void find_captures(Model *model, Captures *captures, int owner) {
    Graph *graph = model->graph;
    Op *op = &graph->ops.items[owner];
    captures->found.count = 0;
    for (int k = 0, index; (index = op_subgraph(op, k, NULL)) != NONE; k++) {
        const Block *block = &graph->blocks.items[index];
        for (int i = 0; i < block->ops.count; i++) {
            const Op *inner = &graph->ops.items[block->ops.items[i]];
            for (int n = 0; n < op_need_count(inner); n++)
                capture(captures, owner, index, op_need(inner, n));
        }
        for (int i = 0; i < block->outputs.count; i++)
            capture(captures, owner, index, block->outputs.items[i]);
    }
    op->captures =
        (Indices){arena_copy_vec(&model->arena, &captures->found), captures->found.count};
}

/* A subgraph comes after its parent, so going backwards meets the innermost first. */
static void link_captures(Model *model) {
    Graph *graph = model->graph;
    Captures captures = {.graph = graph, .taken_by = mem_array(int, graph->values.count)};
    for (int i = graph->blocks.count - 1; i >= 0; i--) {
        const Indices *ops = &graph->blocks.items[i].ops;
        for (int k = 0; k < ops->count; k++)
            if (op_subgraph(&graph->ops.items[ops->items[k]], 0, NULL) != NONE)
                find_captures(model, &captures, ops->items[k]);
    }
    vec_free(&captures.found);
    free(captures.taken_by);
}

typedef enum { UNSEEN, WAITING, PLACED } Visit;

typedef struct {
    int op, next_need;
} Pending;

typedef struct {
    Model *model;
    uint8_t *visits;
    VEC(Pending) stack;
    IntVec placed;
} Sorter;

/* Places `start` after all that it needs, which leaves a block that is in order as it is. */
static void place_op(Sorter *sorter, int start) {
    Graph *graph = sorter->model->graph;
    vec_push(&sorter->stack, {start, 0});
    while (sorter->stack.count) {
        Pending *top = vec_last(&sorter->stack);
        Op *op = &graph->ops.items[top->op];
        sorter->visits[top->op] = WAITING;
        if (top->next_need == op_need_count(op)) {
            sorter->visits[top->op] = PLACED;
            op->step = sorter->placed.count;
            vec_push(&sorter->placed, top->op);
            sorter->stack.count--;
            continue;
        }
        int need = op_need(op, top->next_need++);
        const Value *value = need == NONE ? NULL : &graph->values.items[need];
        if (!value || value->producer == NONE || value->block != op->block)
            continue;
        if (sorter->visits[value->producer] == UNSEEN)
            vec_push(&sorter->stack, {value->producer, 0});
        else if (sorter->visits[value->producer] == WAITING)
            model_add_problem(sorter->model,
                              "%s: node '%.200s' (%.200s) is in a cycle, through '%s'",
                              sorter->model->source, op_title(graph, op), op->type, value->name);
    }
}

static void sort_blocks(Model *model) {
    Graph *graph = model->graph;
    Sorter sorter = {.model = model, .visits = mem_array(uint8_t, graph->ops.count)};
    for (int i = 0; i < graph->blocks.count; i++) {
        const Indices *ops = &graph->blocks.items[i].ops;
        sorter.placed.count = 0;
        for (int k = 0; k < ops->count; k++)
            if (sorter.visits[ops->items[k]] == UNSEEN)
                place_op(&sorter, ops->items[k]);
        for (int k = 0; k < sorter.placed.count; k++)
            ops->items[k] = sorter.placed.items[k];
    }
    vec_free(&sorter.stack);
    vec_free(&sorter.placed);
    free(sorter.visits);
}

static void add_consumer(Model *model, int index) {
    const Op *op = &model->graph->ops.items[index];
    for (int i = 0; i < op->inputs.count; i++) {
        if (op->inputs.items[i] == NONE)
            continue;
        Value *value = &model->graph->values.items[op->inputs.items[i]];
        if (value->role == VALUE_DANGLING && !value->consumer_count)
            model_add_problem(model, "%s: node '%.200s' (%.200s) reads '%s', which nothing defines",
                              model->source, op_title(model->graph, op), op->type, value->name);
        if (!value->consumer_count || value->consumers[value->consumer_count - 1] != index)
            value->consumers[value->consumer_count++] = index;
    }
}

static void link_consumers(Model *model) {
    Graph *graph = model->graph;
    for (int i = 0; i < graph->values.count; i++) {
        Value *value = &graph->values.items[i];
        value->consumers = arena_array(&model->arena, int, value->consumer_count);
        value->consumer_count = 0;
        if (value->tensor != NONE && tensor_form(model_tensor(model, value->tensor))->rank != NONE)
            value->type =
                value_type_of(&model->arena, tensor_form(model_tensor(model, value->tensor)));
    }
    for (int i = 0; i < graph->blocks.count; i++)
        for (int k = 0; k < graph->blocks.items[i].ops.count; k++)
            add_consumer(model, graph->blocks.items[i].ops.items[k]);
}

static void mark_outputs(Model *model, int index) {
    const Indices *outputs = &model->graph->blocks.items[index].outputs;
    for (int i = 0; i < outputs->count; i++) {
        if (outputs->items[i] == NONE)
            continue;
        Value *value = &model->graph->values.items[outputs->items[i]];
        value->is_output |= value->block == index;
        if (value->role == VALUE_DANGLING)
            model_add_problem(model, "%s: nothing defines the output '%s'", model->source,
                              value->name);
    }
}

void graph_finish(Model *model) {
    link_producers(model);
    if (model->graph->blocks.count > 1)
        link_captures(model);
    sort_blocks(model);
    link_consumers(model);
    for (int i = 0; i < model->graph->blocks.count; i++)
        mark_outputs(model, i);
}

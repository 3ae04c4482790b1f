/* Turns the ops and values that a loader listed into a graph that can be walked either way. */
#include "model/graph.h"

static void list_ops(Model *model, Graph *graph) {
    for (int i = 0; i < graph->ops.count; i++)
        graph->blocks.items[graph->ops.items[i].block].ops.count++;
    for (int i = 0; i < graph->blocks.count; i++) {
        Indices *ops = &graph->blocks.items[i].ops;
        *ops = (Indices){arena_array(&model->arena, int, ops->count), 0};
    }
    for (int i = 0; i < graph->ops.count; i++) {
        Indices *ops = &graph->blocks.items[graph->ops.items[i].block].ops;
        ops->items[ops->count++] = i;
    }
}

static void link_producer(Graph *graph, int index) {
    const Op *op = &graph->ops.items[index];
    for (int i = 0; i < op->outputs.count; i++)
        if (op->outputs.items[i] != NONE)
            graph->values.items[op->outputs.items[i]].producer = index;
}

static void link_producers(Graph *graph) {
    for (int i = 0; i < graph->ops.count; i++) {
        link_producer(graph, i);
        for (int k = 0, block; (block = op_subgraph(&graph->ops.items[i], k, NULL)) != NONE; k++)
            graph->blocks.items[block].owner = i;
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
    Graph *graph = captures->graph;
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
static void link_captures(Model *model, Graph *graph) {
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
    int op;
    int next_need;
} Pending;

typedef struct {
    Model *model;
    Graph *graph;
    uint8_t *visits;
    VEC(Pending) stack;
    IntVec placed;
} Sorter;

/* Places `start` after all that it needs, which leaves a block that is in order as it is. */
static void place_op(Sorter *sorter, int start) {
    Graph *graph = sorter->graph;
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

static void sort_blocks(Model *model, Graph *graph) {
    Sorter sorter = {
        .model = model, .graph = graph, .visits = mem_array(uint8_t, graph->ops.count)};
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

typedef struct {
    int value;
    int op;
} Use;

/* Most values have one consumer, and point at its place in the block's list. The uses after a
 * value's first are kept here until they are all counted. */
typedef struct {
    Model *model;
    Graph *graph;
    VEC(Use) further;
} Linker;

static void link_consumer(Linker *linker, const int *place) {
    const Graph *graph = linker->graph;
    const Op *op = &graph->ops.items[*place];
    for (int i = 0; i < op->inputs.count; i++) {
        int input = op->inputs.items[i];
        if (input == NONE)
            continue;
        Value *value = &graph->values.items[input];
        if (value->consumer_count++) {
            vec_push(&linker->further, {input, *place});
            continue;
        }
        value->consumers = place;
        if (value->role == VALUE_DANGLING)
            model_add_problem(linker->model,
                              "%s: node '%.200s' (%.200s) reads '%s', which nothing defines",
                              linker->model->source, op_title(graph, op), op->type, value->name);
    }
}

static void link_further_consumers(Linker *linker) {
    Graph *graph = linker->graph;
    bool *has_list = mem_array(bool, graph->values.count);
    for (int i = 0; i < linker->further.count; i++) {
        Use use = linker->further.items[i];
        Value *value = &graph->values.items[use.value];
        int *list = (int *)value->consumers;
        if (!has_list[use.value]) {
            has_list[use.value] = true;
            list = arena_array(&linker->model->arena, int, value->consumer_count);
            list[0] = value->consumers[0];
            value->consumers = list;
            value->consumer_count = 1;
        }
        if (list[value->consumer_count - 1] != use.op)
            list[value->consumer_count++] = use.op;
    }
    free(has_list);
}

static bool has_its_inputs(const Graph *graph, int index) {
    const Indices *inputs = &graph->ops.items[index].inputs;
    for (int i = 0; i < inputs->count; i++) {
        if (inputs->items[i] == NONE)
            continue;
        const Value *value = &graph->values.items[inputs->items[i]];
        bool is_made = value->producer != NONE && value->producer < index;
        if (value->role == VALUE_DANGLING || (value->role == VALUE_RESULT && !is_made))
            return false;
    }
    return true;
}

/* One block whose ops are in order needs one pass, and a pass over a large graph is dear. False if
 * the graph turns out to be of another kind. */
static bool link_in_one_pass(Linker *linker) {
    Graph *graph = linker->graph;
    if (graph->blocks.count > 1)
        return false;
    int *order = arena_array(&linker->model->arena, int, graph->ops.count);
    for (int i = 0; i < graph->ops.count; i++) {
        if (!has_its_inputs(graph, i))
            return false;
        order[i] = i;
        graph->ops.items[i].step = i;
        link_consumer(linker, &order[i]);
        link_producer(graph, i);
    }
    graph->blocks.items[MAIN_BLOCK].ops = (Indices){order, graph->ops.count};
    return true;
}

static void sort_and_link(Linker *linker) {
    Graph *graph = linker->graph;
    linker->further.count = 0;
    for (int i = 0; i < graph->values.count; i++)
        graph->values.items[i].consumer_count = 0;
    list_ops(linker->model, graph);
    link_producers(graph);
    link_captures(linker->model, graph);
    sort_blocks(linker->model, graph);
    for (int i = 0; i < graph->blocks.count; i++) {
        const Indices *ops = &graph->blocks.items[i].ops;
        for (int k = 0; k < ops->count; k++)
            link_consumer(linker, &ops->items[k]);
    }
}

/* Weights that are alike have one form, and mostly get one copy of their sizes. */
static void type_weights(Model *model, Graph *graph) {
    struct {
        const Array *form;
        ValueType type;
    } kept[61] = {0};
    for (int i = 0; i < graph->values.count; i++) {
        Value *value = &graph->values.items[i];
        if (value->tensor == NONE)
            continue;
        const Array *form = tensor_form(model_tensor(model, value->tensor));
        if (form->rank == NONE)
            continue;
        size_t slot = (uintptr_t)form % COUNT_OF(kept);
        if (kept[slot].form != form) {
            kept[slot].form = form;
            kept[slot].type = value_type_of(&model->arena, form);
        }
        value->type = kept[slot].type;
    }
}

static void mark_outputs(Model *model, Graph *graph, int block) {
    const Indices *outputs = &graph->blocks.items[block].outputs;
    for (int i = 0; i < outputs->count; i++) {
        if (outputs->items[i] == NONE)
            continue;
        Value *value = &graph->values.items[outputs->items[i]];
        if (value->block == block)
            value->is_output = true;
        if (value->role == VALUE_DANGLING)
            model_add_problem(model, "%s: nothing defines the output '%s'", model->source,
                              value->name);
    }
}

void graph_finish(Model *model, Graph *graph) {
    Linker linker = {.model = model, .graph = graph};
    if (!link_in_one_pass(&linker))
        sort_and_link(&linker);
    link_further_consumers(&linker);
    vec_free(&linker.further);
    type_weights(model, graph);
    for (int i = 0; i < graph->blocks.count; i++)
        mark_outputs(model, graph, i);
}

#include "analysis/graph_diff/merged.h"

#include "base/indices.h"
#include "model/graph_parts.h"

typedef struct {
    const GraphPair *pair;
    const Graph *second;
    Model *model;
    Graph *graph;
    int own_values; /* how many the first has */
    int *values;    /* by value of the second: the merged one, or NONE */
    Text path;
} Merger;

/* What graph_finish sets is left for it to set again. */
static void copy_first(Merger *merger, const Shapes *shapes) {
    const Graph *first = merger->pair->first->graph;
    Graph *graph = merger->graph;
    for (int i = 0; i < first->values.count; i++) {
        vec_push(&graph->values, first->values.items[i]);
        vec_last(&graph->values)->consumer_count = 0;
        vec_last(&graph->values)->type = *shapes_type(shapes, first, i);
        if (merger->pair->partners[i] != NONE)
            merger->values[merger->pair->partners[i]] = i;
    }
    for (int i = 0; i < first->ops.count; i++)
        vec_push(&graph->ops, first->ops.items[i]);
    for (int i = 0; i < first->blocks.count; i++) {
        vec_push(&graph->blocks, first->blocks.items[i]);
        vec_last(&graph->blocks)->ops = (Indices){0};
    }
    merger->own_values = first->values.count;
}

/* The merged op that an op of the second is, or NONE. */
static int merged_op(const Merger *merger, int op) {
    Indices outputs = merger->second->ops.items[op].outputs;
    int value = outputs.count && outputs.items[0] != NONE ? merger->values[outputs.items[0]] : NONE;
    return value == NONE || value >= merger->own_values
               ? NONE
               : merger->graph->values.items[value].producer;
}

/* NONE for a function, and for a subgraph that the first lacks. */
static int merged_block(const Merger *merger, int block) {
    int owner = merger->second->blocks.items[block].owner;
    int own = owner == NONE ? NONE : merged_op(merger, owner);
    if (own == NONE)
        return block == MAIN_BLOCK ? MAIN_BLOCK : NONE;
    const char *name = "";
    int index = 0;
    while (op_subgraph(&merger->second->ops.items[owner], index, &name) != block)
        index++;
    const Attribute *namesake = op_attribute(&merger->graph->ops.items[own], name);
    if (namesake && namesake->kind == ATTRIBUTE_BLOCK && namesake->count == 1)
        return namesake->blocks[0];
    return op_subgraph(&merger->graph->ops.items[own], index, NULL);
}

/* The module of that path in the first, or else the nearest one around it. */
static int merged_module(Merger *merger, int module) {
    const Model *second = merger->pair->second;
    for (; module != ROOT_MODULE; module = model_module(second, module)->parent) {
        text_clear(&merger->path);
        model_add_path(&merger->path, second, ROOT_MODULE, module);
        int own = model_find_module(merger->model, text_string(&merger->path));
        if (own != NONE)
            return own;
    }
    return ROOT_MODULE;
}

static int add_value(Merger *merger, int value, int block, ValueRole role) {
    if (value == NONE)
        return NONE;
    const Value *own = &merger->second->values.items[value];
    vec_push(&merger->graph->values, {.name = own->name,
                                      .name_length = own->name_length,
                                      .type = own->type,
                                      .producer = NONE,
                                      .tensor = NONE,
                                      .block = block,
                                      .role = role});
    merger->values[value] = merger->graph->values.count - 1;
    return merger->values[value];
}

/* Its weights and constants are left out, since the first has no such tensors. */
static int add_op(Merger *merger, int index) {
    const Op *own = &merger->second->ops.items[index];
    Arena *arena = &merger->model->arena;
    Op op = {.name = own->name,
             .type = own->type,
             .domain = own->domain,
             .inputs = {arena_array(arena, int, op_need_count(own)), op_need_count(own)},
             .outputs = {arena_array(arena, int, own->outputs.count), own->outputs.count},
             .module = merged_module(merger, own->module),
             .block = merged_block(merger, own->block),
             .function = NONE,
             .backward = own->backward};
    if (op.block == NONE)
        return NONE;
    for (int i = 0; i < op.inputs.count; i++)
        op.inputs.items[i] = op_need(own, i) == NONE ? NONE : merger->values[op_need(own, i)];
    for (int i = 0; i < op.outputs.count; i++)
        op.outputs.items[i] = add_value(merger, own->outputs.items[i], op.block, VALUE_RESULT);
    vec_push(&merger->graph->ops, op);
    return merger->graph->ops.count - 1;
}

/* Lets a list of the first's values have the added ones that its partner has. Each takes the place
 * of the value there, unless that was removed: then both are drawn. */
static Indices with_added(Merger *merger, Indices first, Indices second) {
    IntVec merged = {0};
    for (int i = 0; i < second.count; i++) {
        int added = second.items[i] == NONE ? NONE : merger->values[second.items[i]];
        if (added < merger->own_values)
            continue;
        for (int k = merged.count; k < first.count; k++)
            vec_push(&merged, first.items[k]);
        bool replaces = first.count == second.count && first.items[i] != NONE &&
                        merger->graph->values.items[added].role == VALUE_RESULT &&
                        merger->pair->partners[first.items[i]] != NONE;
        if (replaces && merged.items)
            merged.items[i] = added;
        else
            vec_push(&merged, added);
    }
    if (merged.count)
        first = (Indices){arena_copy_vec(&merger->model->arena, &merged), merged.count};
    vec_free(&merged);
    return first;
}

static void connect_added(Merger *merger) {
    for (int i = 0; i < merger->second->ops.count; i++) {
        int own = merged_op(merger, i);
        if (own != NONE)
            merger->graph->ops.items[own].inputs = with_added(
                merger, merger->graph->ops.items[own].inputs, merger->second->ops.items[i].inputs);
    }
    for (int i = 0; i < merger->second->blocks.count; i++) {
        int own = merged_block(merger, i);
        if (own == NONE)
            continue;
        Block *block = &merger->graph->blocks.items[own];
        block->inputs = with_added(merger, block->inputs, merger->second->blocks.items[i].inputs);
        block->outputs =
            with_added(merger, block->outputs, merger->second->blocks.items[i].outputs);
    }
}

/* The merged op or value that an edit is about, or NONE. */
static int place_edit(Merger *merger, const Edit *edit) {
    const EditPlace *place = edit->first.view ? &edit->first : &edit->second;
    if (edit->first.view)
        return place->op == NONE ? place->value : place->op;
    if (place->op != NONE)
        return add_op(merger, place->op);
    if (place->value == NONE)
        return NONE;
    if (text_equal(place->type, "output"))
        return merger->values[place->value];
    int block = merged_block(merger, merger->second->values.items[place->value].block);
    return block == NONE ? NONE : add_value(merger, place->value, block, VALUE_INPUT);
}

MergedGraph merged_graph_new(const GraphDiff *diff, const GraphPair *pair, const Shapes *shapes) {
    const Graph *first = pair->first->graph;
    Model *model = graph_twin_new(pair->first, first->part, first->origin);
    Arena *arena = &model->arena;
    Merger merger = {
        .pair = pair, .second = pair->second->graph, .model = model, .graph = model->graph};
    merger.values = arena_nones(arena, merger.second->values.count);
    copy_first(&merger, shapes);
    int *of_ops = arena_nones(arena, first->ops.count + merger.second->ops.count);
    int *of_inputs = arena_nones(arena, first->values.count + merger.second->values.count);
    int *of_outputs = arena_nones(arena, first->values.count + merger.second->values.count);
    for (int i = pair->first_edit; i < pair->end_edit; i++) {
        const EditPlace *place = edit_place(&diff->edits.items[i]);
        int at = place_edit(&merger, &diff->edits.items[i]);
        int *of_ports = text_equal(place->type, "input") ? of_inputs : of_outputs;
        if (at != NONE)
            (place->op == NONE ? of_ports : of_ops)[at] = i;
    }
    connect_added(&merger);
    text_free(&merger.path);
    graph_finish(model, model->graph);
    return (MergedGraph){model, of_ops, of_inputs, of_outputs};
}

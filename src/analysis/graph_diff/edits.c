/* Lists what a pairing leaves different, in one order for both graphs. */
#include "analysis/graph_diff/comparer.h"
#include "base/indices.h"

typedef struct {
    Comparer comparer;
    const Pairing *pairing;
    int *inner_ops[BOTH]; /* by op that is single: how many single ones its subgraphs have */
    bool *is_inner[BOTH]; /* by vertex: it is one of those, or a port of a block that is all new */
    /* The removed vertices that come after each of the second; at the front, those before all. */
    int *first_removed, *next_removed;
} Lister;

static uint64_t *trace_origins(const Pairing *pairing, int side) {
    const Flow *flow = &pairing->flows[side];
    uint64_t *origins = mem_array(uint64_t, flow->vertices.count);
    for (int i = 0; i < flow->vertices.count; i++) {
        const Vertex *vertex = flow_vertex(flow, i);
        int partner = pairing->partners[side][i];
        uint64_t hash = hash_int(0, (uint64_t)(side == FIRST ? i : partner));
        for (int third = 0; partner != NONE && third < 3; third++)
            origins[i] |= UINT64_C(1) << (21 * third + (int)((hash >> 20 * third & 0xfffff) % 21));
        for (int k = 0; partner == NONE && k < vertex->in_count; k++)
            origins[i] |= origins[flow_in(flow, vertex, k)->from];
    }
    return origins;
}

/* Weights are paired by the ops that read them, so that a change in their sharing shows. */
static void pair_weights(Comparer *comparer, bool namesakes) {
    const Flow *flows = comparer->pairing->flows;
    for (int i = 0; i < flows[FIRST].vertices.count; i++) {
        int partner = comparer->pairing->partners[FIRST][i];
        if (partner == NONE)
            continue;
        Indices first = flow_reads(&flows[FIRST], flow_vertex(&flows[FIRST], i));
        Indices second = flow_reads(&flows[SECOND], flow_vertex(&flows[SECOND], partner));
        for (int k = 0; k < MIN(first.count, second.count); k++) {
            int a = stored_tensor(&flows[FIRST], first.items[k]);
            int b = stored_tensor(&flows[SECOND], second.items[k]);
            if (a == NONE || b == NONE || comparer->weights[FIRST][a] != NONE ||
                comparer->weights[SECOND][b] != NONE)
                continue;
            if (!namesakes || text_equal(flows[FIRST].graph->values.items[first.items[k]].name,
                                         flows[SECOND].graph->values.items[second.items[k]].name)) {
                comparer->weights[FIRST][a] = b;
                comparer->weights[SECOND][b] = a;
            }
        }
    }
}

/* An op that comes or goes takes its subgraphs along. Going backwards meets it before them. */
static void find_inner(Lister *lister, int side) {
    const Flow *flow = &lister->pairing->flows[side];
    const Graph *graph = flow->graph;
    int *takers = mem_nones(graph->ops.count); /* by single op: the outermost such around it */
    bool *has_pair = mem_array(bool, graph->blocks.count);
    lister->inner_ops[side] = mem_array(int, graph->ops.count);
    lister->is_inner[side] = mem_array(bool, flow->vertices.count);
    has_pair[MAIN_BLOCK] = true;
    for (int i = 0; i < flow->vertices.count; i++)
        has_pair[flow_vertex(flow, i)->block] |= lister->pairing->partners[side][i] != NONE;
    for (int i = flow->vertices.count - 1; i >= 0; i--) {
        const Vertex *vertex = flow_vertex(flow, i);
        if (lister->pairing->partners[side][i] != NONE)
            continue;
        int owner = graph->blocks.items[vertex->block].owner;
        int taker = owner == NONE ? NONE : takers[owner];
        bool is_op = vertex->role == VERTEX_OP;
        lister->is_inner[side][i] = taker != NONE || (!is_op && !has_pair[vertex->block]);
        if (is_op)
            takers[vertex->ref] = taker == NONE ? vertex->ref : taker;
        if (is_op && taker != NONE)
            lister->inner_ops[side][taker]++;
    }
    free(takers);
    free(has_pair);
}

/* By vertex of the second: where the added ops of one module that come just before it start. */
static int *find_replacements(const Pairing *pairing) {
    const Flow *flow = &pairing->flows[SECOND];
    int *starts = mem_array(int, flow->vertices.count + 1);
    const Op *previous = NULL;
    for (int i = 0; i < flow->vertices.count; i++) {
        const Op *op = flow_op(flow, flow_vertex(flow, i));
        if (!op || pairing->partners[SECOND][i] != NONE) {
            op = NULL;
            starts[i + 1] = i + 1;
        } else {
            starts[i + 1] = previous && previous->module == op->module ? starts[i] : i;
        }
        previous = op;
    }
    return starts;
}

/* A removed vertex comes before the first that read it and what stands there in its place, but
 * after all that it read. */
static void place_removed(Lister *lister) {
    const Flow *flow = &lister->pairing->flows[FIRST];
    const int *partners = lister->pairing->partners[FIRST];
    int end = lister->pairing->flows[SECOND].vertices.count;
    int *starts = find_replacements(lister->pairing);
    int *places = mem_array(int, flow->vertices.count); /* how many of the second come before it */
    for (int i = flow->vertices.count - 1; i >= 0; i--) {
        const Vertex *vertex = flow_vertex(flow, i);
        places[i] = partners[i] == NONE ? end : starts[partners[i]];
        for (int k = 0; partners[i] == NONE && k < vertex->out_count; k++)
            if (flow_out(flow, vertex, k)->to > i)
                places[i] = MIN(places[i], places[flow_out(flow, vertex, k)->to]);
    }
    for (int i = 0; i < flow->vertices.count; i++) {
        const Vertex *vertex = flow_vertex(flow, i);
        if (vertex->role == VERTEX_INPUT || (vertex->role == VERTEX_OP && places[i] == end))
            places[i] = 0;
        for (int k = 0; k < vertex->in_count; k++) {
            int from = flow_in(flow, vertex, k)->from;
            if (from < i && partners[i] == NONE)
                places[i] =
                    MAX(places[i], partners[from] == NONE ? places[from] : partners[from] + 1);
        }
    }
    free(starts);
    lister->first_removed = mem_nones(end + 1);
    lister->next_removed = mem_array(int, flow->vertices.count);
    for (int i = flow->vertices.count - 1; i >= 0; i--)
        if (partners[i] == NONE) {
            lister->next_removed[i] = lister->first_removed[places[i]];
            lister->first_removed[places[i]] = i;
        }
    free(places);
}

static EditPlace place_of(const Flow *flow, int index) {
    const Vertex *vertex = flow_vertex(flow, index);
    EditPlace place = {flow->model, NONE, NONE, ROOT_MODULE, flow_name(flow, vertex), NULL};
    int owner = flow->graph->blocks.items[vertex->block].owner;
    if (vertex->role == VERTEX_OP) {
        const Op *op = &flow->graph->ops.items[vertex->ref];
        place.op = vertex->ref;
        place.module = op->module;
        place.type = op->type;
        return place;
    }
    place.value = vertex->ref;
    place.module = owner == NONE ? ROOT_MODULE : flow->graph->ops.items[owner].module;
    place.type = vertex->role == VERTEX_INPUT ? "input" : "output";
    return place;
}

static void list_single(Lister *lister, int side, int vertex) {
    if (lister->is_inner[side][vertex])
        return;
    EditPlace place = place_of(&lister->pairing->flows[side], vertex);
    Edit edit = {.kind = side == FIRST ? EDIT_REMOVED : EDIT_ADDED};
    *(side == FIRST ? &edit.first : &edit.second) = place;
    edit.inner_ops = place.op == NONE ? 0 : lister->inner_ops[side][place.op];
    vec_push(&lister->comparer.diff->edits, edit);
}

/* Whether both sides record the same types for all that it makes. */
static bool keeps_types(const Flow *flows, int first, int second) {
    const Op *a = flow_op(&flows[FIRST], flow_vertex(&flows[FIRST], first));
    const Op *b = flow_op(&flows[SECOND], flow_vertex(&flows[SECOND], second));
    if (!a || !b || a->outputs.count != 1 || b->outputs.count != 1 || a->outputs.items[0] == NONE ||
        b->outputs.items[0] == NONE)
        return false;
    const ValueType *from = &flows[FIRST].graph->values.items[a->outputs.items[0]].type;
    const Value *to = &flows[SECOND].graph->values.items[b->outputs.items[0]];
    /* Sizes are computed from lists of integers, whose own shapes say nothing of that. */
    bool is_known = from->dtype && repr_is_floating(from->dtype->repr) && from->rank != NONE &&
                    to->type.dtype && to->type.rank != NONE;
    for (int axis = 0; is_known && axis < from->rank; axis++)
        is_known = from->dims[axis].size >= 0;
    return is_known && !types_differ(from, &to->type, true);
}

static void pass_on(Lister *lister, int second) {
    const Flow *flow = &lister->pairing->flows[SECOND];
    const Vertex *vertex = flow_vertex(flow, second);
    for (int i = 0; i < vertex->out_count; i++)
        lister->comparer.follows_edit[flow_out(flow, vertex, i)->to] = true;
}

static void list_pair(Lister *lister, int first, int second) {
    Comparer *comparer = &lister->comparer;
    GraphDiff *diff = comparer->diff;
    const Flow *flows = lister->pairing->flows;
    const Vertex *was = flow_vertex(&flows[FIRST], first);
    for (int i = 0; i < was->in_count; i++)
        if (lister->pairing->partners[FIRST][flow_in(&flows[FIRST], was, i)->from] == NONE)
            comparer->follows_edit[second] = true;
    compare_vertices(comparer, first, second);
    /* Labels differ without a finding where a shared constant has been told already. */
    bool is_touched = comparer->found.count || comparer->follows_edit[second] ||
                      was->label != flow_vertex(&flows[SECOND], second)->label;
    if (is_touched && !keeps_types(flows, first, second))
        pass_on(lister, second);
    if (comparer->found.count)
        vec_push(&diff->edits, {.kind = EDIT_CHANGED,
                                .first = place_of(&flows[FIRST], first),
                                .second = place_of(&flows[SECOND], second),
                                .alterations = arena_copy_vec(&diff->arena, &comparer->found),
                                .alteration_count = comparer->found.count});
    else if (was->role == VERTEX_OP)
        diff->same_ops++;
}

/* Functions come last, and the inputs of a subgraph before its op: neither has been reached when
 * its edits would have to be passed on. So what they make may always follow from an edit. */
static void mark_blocks(Lister *lister) {
    const Flow *flow = &lister->pairing->flows[SECOND];
    for (int i = 0; i < flow->vertices.count; i++) {
        const Vertex *vertex = flow_vertex(flow, i);
        const Op *op = flow_op(flow, vertex);
        lister->comparer.follows_edit[i] =
            vertex->block != MAIN_BLOCK || (op && op->function != NONE);
    }
}

static const int *pair_values(const Pairing *pairing, Arena *arena) {
    const Flow *flows = pairing->flows;
    int *partners = arena_nones(arena, flows[FIRST].graph->values.count);
    for (int i = 0; i < flows[FIRST].vertices.count; i++) {
        if (pairing->partners[FIRST][i] == NONE)
            continue;
        const Vertex *a = flow_vertex(&flows[FIRST], i);
        const Vertex *b = flow_vertex(&flows[SECOND], pairing->partners[FIRST][i]);
        if (a->role == VERTEX_INPUT && a->ref != NONE)
            partners[a->ref] = b->ref;
        if (a->role != VERTEX_OP)
            continue;
        Indices from = flow_op(&flows[FIRST], a)->outputs;
        Indices to = flow_op(&flows[SECOND], b)->outputs;
        for (int k = 0; k < MIN(from.count, to.count); k++)
            if (from.items[k] != NONE)
                partners[from.items[k]] = to.items[k];
    }
    return partners;
}

static void prepare(Lister *lister) {
    Comparer *comparer = &lister->comparer;
    const Flow *flows = lister->pairing->flows;
    for (int side = FIRST; side < BOTH; side++) {
        comparer->origins[side] = trace_origins(lister->pairing, side);
        comparer->weights[side] = mem_nones(model_tensor_count(flows[side].model));
        find_inner(lister, side);
    }
    comparer->follows_edit = mem_array(bool, flows[SECOND].vertices.count);
    comparer->told = mem_array(int, flows[FIRST].graph->values.count);
    pair_weights(comparer, true);
    pair_weights(comparer, false);
    place_removed(lister);
    mark_blocks(lister);
}

static void lister_free(Lister *lister) {
    Comparer *comparer = &lister->comparer;
    for (int side = FIRST; side < BOTH; side++) {
        free(comparer->origins[side]);
        free(comparer->weights[side]);
        vec_free(&comparer->settings[side]);
        free(lister->inner_ops[side]);
        free(lister->is_inner[side]);
    }
    vec_free(&comparer->found);
    free(comparer->follows_edit);
    free(comparer->told);
    text_free(&comparer->text);
    free(lister->first_removed);
    free(lister->next_removed);
}

const int *pairing_list_edits(const Pairing *pairing, GraphDiff *diff) {
    Lister lister = {.comparer = {.pairing = pairing, .diff = diff}, .pairing = pairing};
    prepare(&lister);
    int count = pairing->flows[SECOND].vertices.count;
    for (int i = 0; i <= count; i++) {
        for (int at = lister.first_removed[i]; at != NONE; at = lister.next_removed[at])
            list_single(&lister, FIRST, at);
        if (i == count)
            break;
        if (pairing->partners[SECOND][i] == NONE) {
            list_single(&lister, SECOND, i);
            pass_on(&lister, i);
        } else {
            list_pair(&lister, pairing->partners[SECOND][i], i);
        }
    }
    lister_free(&lister);
    return pair_values(pairing, &diff->arena);
}

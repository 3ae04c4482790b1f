#include "analysis/graph_diff/flow.h"

#include "base/indices.h"

/* A function is tied to its calls by so many of its ports, lest arcs be ports times calls. */
enum { MOST_TIES = 8 };

typedef struct {
    int block;
    int step;     /* its next op; NONE before its inputs */
    int subgraph; /* the next of that op */
    uint64_t scope;
} Frame;

Indices flow_reads(const Flow *flow, const Vertex *vertex) {
    Indices reads = {0};
    if (vertex->role == VERTEX_OP)
        reads = flow_op(flow, vertex)->inputs;
    if (vertex->role == VERTEX_OUTPUT)
        reads =
            (Indices){flow->graph->blocks.items[vertex->block].outputs.items + vertex->position, 1};
    while (reads.count && reads.items[reads.count - 1] == NONE)
        reads.count--;
    return reads;
}

const char *flow_name(const Flow *flow, const Vertex *vertex) {
    if (vertex->role == VERTEX_OP)
        return op_title(flow->graph, flow_op(flow, vertex));
    return vertex->ref == NONE ? "" : flow->graph->values.items[vertex->ref].name;
}

static void add_vertex(Flow *flow, const Frame *frame, VertexRole role, int ref, int position) {
    vec_push(&flow->vertices, {.role = role,
                               .ref = ref,
                               .block = frame->block,
                               .position = position,
                               .scope = (uint32_t)hash_int(frame->scope, role)});
}

static void add_ports(Flow *flow, const Frame *frame, VertexRole role, Indices values) {
    flow->ports[2 * frame->block + (role == VERTEX_OUTPUT ? 1 : 0)] = flow->vertices.count;
    for (int i = 0; i < values.count; i++) {
        if (role == VERTEX_INPUT && values.items[i] != NONE)
            flow->sources[values.items[i]] = flow->vertices.count;
        add_vertex(flow, frame, role, values.items[i], i);
    }
}

static void add_op(Flow *flow, const Frame *frame, int index) {
    const Op *op = &flow->graph->ops.items[index];
    if (op_is_constant(op))
        return;
    for (int i = 0; i < op->outputs.count; i++)
        if (op->outputs.items[i] != NONE)
            flow->sources[op->outputs.items[i]] = flow->vertices.count;
    add_vertex(flow, frame, VERTEX_OP, index, 0);
}

/* ONNX tells an op's subgraphs apart by name. PyTorch numbers them through the whole program. */
static uint64_t subgraph_key(const Op *op, int index, const char *name) {
    return op->domain ? hash_int(0, (uint64_t)index) : hash_string(0, name);
}

static void add_block(Flow *flow, int root, uint64_t scope) {
    const Graph *graph = flow->graph;
    VEC(Frame) stack = {0};
    vec_push(&stack, {root, NONE, 0, scope});
    while (stack.count) {
        Frame *frame = vec_last(&stack);
        const Block *block = &graph->blocks.items[frame->block];
        if (frame->step == NONE) {
            add_ports(flow, frame, VERTEX_INPUT, block->inputs);
            frame->step = 0;
        }
        if (frame->step == block->ops.count) {
            add_ports(flow, frame, VERTEX_OUTPUT, block->outputs);
            stack.count--;
            continue;
        }
        const char *name;
        const Op *op = &graph->ops.items[block->ops.items[frame->step]];
        int inner = op_subgraph(op, frame->subgraph, &name);
        if (inner == NONE) {
            add_op(flow, frame, block->ops.items[frame->step++]);
            frame->subgraph = 0;
        } else {
            uint64_t key = subgraph_key(op, frame->subgraph++, name);
            vec_push(&stack, {inner, NONE, 0, hash_int(frame->scope, key)});
        }
    }
    vec_free(&stack);
}

static void tie_ports(Flow *flow, int to, int index, uint64_t key, int most) {
    const Block *block = &flow->graph->blocks.items[index];
    for (VertexRole role = VERTEX_INPUT; role <= VERTEX_OUTPUT; role++) {
        int count = role == VERTEX_INPUT ? block->inputs.count : block->outputs.count;
        for (int i = 0; i < MIN(count, most); i++) {
            int port = -1 - (int)(hash_int(hash_int(key, role), (uint64_t)i) & INT32_MAX);
            vec_push(&flow->arcs, {flow_port(flow, index, role, i), to, port, 0});
        }
    }
}

static void add_arcs(Flow *flow, int to) {
    Vertex *vertex = &flow->vertices.items[to];
    const Op *op = flow_op(flow, vertex);
    Indices reads = flow_reads(flow, vertex);
    vertex->first_in = flow->arcs.count;
    for (int i = 0; i < reads.count; i++)
        if (reads.items[i] != NONE && flow->sources[reads.items[i]] != NONE)
            vec_push(&flow->arcs,
                     {flow->sources[reads.items[i]], to, i, flow->results[reads.items[i]]});
    const char *name;
    for (int k = 0, inner; op && (inner = op_subgraph(op, k, &name)) != NONE; k++)
        tie_ports(flow, to, inner, subgraph_key(op, k, name), INT32_MAX);
    if (op && op->function != NONE)
        tie_ports(flow, to, op->function, 1, MOST_TIES);
    vertex->in_count = flow->arcs.count - vertex->first_in;
}

static void connect(Flow *flow) {
    const Graph *graph = flow->graph;
    Vertex *vertices = flow->vertices.items;
    flow->results = mem_array(int, graph->values.count);
    for (int i = 0; i < graph->ops.count; i++) {
        Indices outputs = graph->ops.items[i].outputs;
        for (int k = 1; k < outputs.count; k++)
            if (outputs.items[k] != NONE)
                flow->results[outputs.items[k]] = k;
    }
    for (int i = 0; i < flow->vertices.count; i++)
        add_arcs(flow, i);
    for (int i = 0; i < flow->arcs.count; i++)
        vertices[flow->arcs.items[i].from].out_count++;
    for (int i = 0, at = 0; i < flow->vertices.count; i++) {
        vertices[i].first_out = at;
        at += vertices[i].out_count;
        vertices[i].out_count = 0;
    }
    flow->outs = mem_array(int, flow->arcs.count);
    for (int i = 0; i < flow->arcs.count; i++) {
        Vertex *from = &vertices[flow->arcs.items[i].from];
        flow->outs[from->first_out + from->out_count++] = i;
    }
}

static uint64_t hash_type(uint64_t hash, const ValueType *type) {
    hash = hash_string(hash, dtype_name(type->dtype));
    for (int axis = 0; axis < type->rank; axis++)
        hash = hash_int(hash, (uint64_t)type->dims[axis].size);
    return hash;
}

static uint64_t hash_fixed_inputs(Flow *flow, Indices reads, uint32_t taken) {
    uint64_t hash = 0;
    for (int i = 0; i < reads.count; i++) {
        int value = reads.items[i];
        if (value == NONE || flow->sources[value] != NONE || (i < 32 && taken >> i & 1))
            continue;
        FixedInput fixed = fixed_input(&flow->reader, value);
        hash = hash_type(hash_int(hash, (uint64_t)i), &fixed.type);
        hash = hash_int(hash, fixed.setting.digest);
    }
    return hash;
}

static void label_vertex(Flow *flow, Vertex *vertex, OpSettings *settings) {
    const Op *op = flow_op(flow, vertex);
    uint64_t kind = vertex->scope;
    uint64_t rest = 0;
    uint32_t taken = 0;
    if (op) {
        /* A function is what it does, whatever it is called. */
        if (op->function == NONE)
            kind = hash_string(hash_string(kind, op->domain), op->type);
        kind = hash_int(kind, op->backward);
        taken = op_settings(&flow->reader, op, settings);
        for (int i = 0; i < settings->count; i++)
            rest += hash_string(settings->items[i].digest, settings->items[i].name);
    } else if (vertex->block != MAIN_BLOCK) {
        rest = (uint64_t)vertex->position;
    } else if (vertex->role == VERTEX_INPUT && vertex->ref != NONE) {
        rest = hash_type(0, &flow->graph->values.items[vertex->ref].type);
    }
    const char *name = flow_name(flow, vertex);
    vertex->name = *name ? hash_string(vertex->scope, name) : 0;
    vertex->kind = (uint32_t)kind;
    vertex->label =
        hash_int(hash_int(kind, rest), hash_fixed_inputs(flow, flow_reads(flow, vertex), taken));
}

static uint64_t hash_arc(const Arc *arc, const Vertex *other, uint64_t beyond) {
    uint64_t ends = (uint64_t)(uint32_t)arc->port << 32 | (uint32_t)arc->result;
    return hash_int(hash_int(other->label, ends), beyond);
}

/* Sums, since the order of a value's consumers means nothing. */
static void hash_near(Flow *flow, int reach) {
    Vertex *vertices = flow->vertices.items;
    for (int i = 0; i < flow->arcs.count; i++) {
        const Arc *arc = &flow->arcs.items[i];
        Vertex *from = &vertices[arc->from];
        Vertex *to = &vertices[arc->to];
        to->above[reach] += (uint32_t)hash_arc(arc, from, reach ? from->above[reach - 1] : 0);
        from->below[reach] += (uint32_t)hash_arc(arc, to, reach ? to->below[reach - 1] : 0);
    }
}

/* Arcs are in the order of the vertices that they enter. Those that lead back, from functions and
 * in cycles, count as far as the near hashes go, so that the order of functions plays no part. */
static bool leads_on(const Flow *flow, const Arc *arc) {
    bool is_call = arc->port < 0 &&
                   flow->graph->blocks.items[flow_vertex(flow, arc->from)->block].owner == NONE;
    return arc->from < arc->to && !is_call;
}

static void hash_far(Flow *flow) {
    Vertex *vertices = flow->vertices.items;
    for (int i = 0; i < flow->arcs.count; i++) {
        const Arc *arc = &flow->arcs.items[i];
        const Vertex *from = &vertices[arc->from];
        Vertex *to = &vertices[arc->to];
        bool goes_on = leads_on(flow, arc);
        to->above[REACH_ALL] +=
            (uint32_t)hash_arc(arc, from, from->above[goes_on ? REACH_ALL : REACH_ALL - 1]);
        if (goes_on)
            to->depth = MAX(to->depth, from->depth + 1);
    }
    for (int i = 0; i < flow->vertices.count; i++)
        vertices[i].whole = hash_int(vertices[i].label, vertices[i].above[REACH_ALL]);
    for (int i = flow->arcs.count - 1; i >= 0; i--) {
        const Arc *arc = &flow->arcs.items[i];
        Vertex *from = &vertices[arc->from];
        const Vertex *to = &vertices[arc->to];
        if (!leads_on(flow, arc))
            continue;
        from->below[REACH_ALL] += (uint32_t)hash_arc(arc, to, to->below[REACH_ALL]);
        from->whole += hash_arc(arc, to, to->whole);
    }
}

void flow_build(Flow *flow, const Model *model) {
    const Graph *graph = model->graph;
    *flow = (Flow){.model = model, .graph = graph, .reader = {.model = model}};
    flow->sources = mem_nones(graph->values.count);
    flow->ports = mem_array(int, 2 * (size_t)graph->blocks.count);
    vec_reserve(&flow->vertices, (int64_t)graph->ops.count + 2);
    for (int i = 0; i < graph->blocks.count; i++)
        if (graph->blocks.items[i].parent == NONE && graph->blocks.items[i].owner == NONE)
            add_block(flow, i, i == MAIN_BLOCK ? 0 : 1);
    connect(flow);
    OpSettings settings = {0};
    for (int i = 0; i < flow->vertices.count; i++)
        label_vertex(flow, &flow->vertices.items[i], &settings);
    vec_free(&settings);
    for (int reach = 0; reach < REACH_ALL; reach++)
        hash_near(flow, reach);
    hash_far(flow);
}

void flow_free(Flow *flow) {
    settings_reader_free(&flow->reader);
    vec_free(&flow->vertices);
    vec_free(&flow->arcs);
    free(flow->outs);
    free(flow->sources);
    free(flow->results);
    free(flow->ports);
}

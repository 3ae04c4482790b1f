/* A graph as the pairing sees it: vertices without names, and the arcs between them. Subgraphs and
 * functions are part of it, with arcs from their ports to the ops that hold or call them. Constants
 * and weights are no vertices, but part of the label of each op that reads them. */
#pragma once

#include "analysis/graph_diff/settings.h"

typedef enum { VERTEX_OP, VERTEX_INPUT, VERTEX_OUTPUT } VertexRole;

/* A vertex's surroundings are hashed to 1, 2 and 3 arcs away, and then to the graph's end. */
enum { REACH_ALL = 3, REACHES };

typedef struct {
    int from, to;
    int port;   /* the input of `to`; negative for the port of a block, and then only a hash */
    int result; /* the output of `from` */
} Arc;

typedef struct {
    VertexRole role;
    int ref; /* the op; or the value of a port, which for an output may be NONE */
    int block;
    int position;             /* of a port among its block's */
    int depth;                /* the longest way to it */
    int first_in, in_count;   /* in Flow.arcs, by port */
    int first_out, out_count; /* in Flow.outs */
    uint32_t scope;           /* its role, and the kind of block that it is in */
    uint32_t kind;            /* those, and its type */
    uint64_t label;           /* those, and its settings, and the forms of its weights */
    uint64_t name;            /* 0 if it has none */
    uint32_t above[REACHES], below[REACHES]; /* without its own label */
    uint64_t whole; /* all that it comes from and leads to, and what else feeds that */
} Vertex;

typedef struct {
    const Model *model;
    const Graph *graph;
    SettingsReader reader;
    VEC(Vertex) vertices; /* in execution order: a subgraph before its op, functions last */
    VEC(Arc) arcs;
    int *outs;    /* arcs, by the vertex that they leave */
    int *sources; /* by value: the vertex that makes it, or NONE if it is fixed */
    int *results; /* by value: which output of its op it is */
    int *ports;   /* by block: the vertices of its first input and of its first output */
} Flow;

void flow_build(Flow *flow, const Model *model);
void flow_free(Flow *flow);

static inline const Vertex *flow_vertex(const Flow *flow, int vertex) {
    return &flow->vertices.items[vertex];
}

static inline const Arc *flow_in(const Flow *flow, const Vertex *vertex, int i) {
    return &flow->arcs.items[vertex->first_in + i];
}

static inline const Arc *flow_out(const Flow *flow, const Vertex *vertex, int i) {
    return &flow->arcs.items[flow->outs[vertex->first_out + i]];
}

static inline int flow_port(const Flow *flow, int block, VertexRole role, int position) {
    return flow->ports[2 * block + (role == VERTEX_OUTPUT ? 1 : 0)] + position;
}

/* NULL for a port. */
static inline const Op *flow_op(const Flow *flow, const Vertex *vertex) {
    return vertex->role == VERTEX_OP ? &flow->graph->ops.items[vertex->ref] : NULL;
}

/* The values that it reads, without those that are left out at the end. */
Indices flow_reads(const Flow *flow, const Vertex *vertex);

const char *flow_name(const Flow *flow, const Vertex *vertex);

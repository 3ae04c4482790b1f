/* The agent's own copy of one evaluation's graph. Threads share it, and it does not change. */
#pragma once

#include "agent/ggml/models.h"
#include "agent/ggml/stage.h"

typedef enum { NODE_OP, NODE_WEIGHT, NODE_LEAF } NodeKind;

typedef struct {
    NodeKind kind;
    const GgmlTensor *tensor; /* only to be followed during the evaluation */
    char name[PATH_BYTES];    /* unique: ggml's repeat, and later ones end in ":1", ":2" */
    int repeat;
    char op[24], module[PATH_BYTES], device[DEVICE_BYTES];
    Form form;
    int inputs[GGML_SOURCES], input_count; /* NONE for one that is left out */
    int32_t params[GGML_PARAMS];
    bool is_view; /* it computes nothing */
    bool is_copy; /* a leaf that is brought to its device during the evaluation */
} Node;

typedef struct {
    char path[PATH_BYTES];
    int first, input, output; /* nodes: its first op, what that is given, and its result */
    bool is_layer;
} Module;

typedef struct Graph {
    atomic_int references;
    VEC(Node) nodes; /* in the order of evaluation, with each leaf before its first use */
    VEC(Module) modules;
    int tokens, positions, output_rows, output; /* nodes, or NONE */
    Stage stage;
    int64_t step; /* that it was expected to be */
    int *by_address, *by_name;
    size_t slots; /* of each of those hash tables */
} Graph;

/* NULL if it is too large. */
Graph *graph_copy(GgmlGraph *source, Model *model, const Landmarks *landmarks);

Graph *graph_retain(Graph *graph);
void graph_release(Graph *graph); /* both take NULL */

/* The index of its node, or NONE. */
int graph_find(const Graph *graph, const GgmlTensor *tensor);

/* For graph.c: gives each op its module, and lists the modules. */
bool graph_find_modules(Graph *graph);

/* The weight that a node is, or is a view of; or NULL. */
const Node *graph_weight_behind(const Graph *graph, int index);

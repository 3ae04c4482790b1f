#include "agent/ggml/graph.h"

#include "agent/ggml/bounds.h"
#include "agent/ggml/vec.h"

Graph *graph_retain(Graph *graph) {
    if (graph)
        graph->references++;
    return graph;
}

static void graph_free(Graph *graph) {
    vec_free(&graph->nodes);
    vec_free(&graph->modules);
    free(graph->by_address);
    free(graph->by_name);
    free(graph);
}

void graph_release(Graph *graph) {
    if (graph && !--graph->references)
        graph_free(graph);
}

/* A slot has the index of a node plus 1, or 0. */

static int *slot_by_address(const Graph *graph, const GgmlTensor *tensor) {
    size_t at = (uintptr_t)tensor / sizeof *tensor % graph->slots;
    while (graph->by_address[at] && graph->nodes.items[graph->by_address[at] - 1].tensor != tensor)
        at = (at + 1) % graph->slots;
    return &graph->by_address[at];
}

static bool was_named(const Node *node, const char *name) {
    size_t length =
        node->repeat ? (size_t)(strrchr(node->name, ':') - node->name) : strlen(node->name);
    return strlen(name) == length && memcmp(node->name, name, length) == 0;
}

/* That of the latest node to which ggml gave the name. */
static int *slot_by_name(const Graph *graph, const char *name) {
    uint64_t hash = 0;
    for (const char *at = name; *at; at++)
        hash = (hash ^ (uint8_t)*at) * UINT64_C(0x100000001b3);
    size_t at = hash % graph->slots;
    while (graph->by_name[at] && !was_named(&graph->nodes.items[graph->by_name[at] - 1], name))
        at = (at + 1) % graph->slots;
    return &graph->by_name[at];
}

int graph_find(const Graph *graph, const GgmlTensor *tensor) {
    return tensor ? *slot_by_address(graph, tensor) - 1 : NONE;
}

/* Returns its index, or NONE. */
static int add_node(Graph *graph, const GgmlTensor *tensor, NodeKind kind, const char *name) {
    int *named = slot_by_name(graph, name);
    int *addressed = slot_by_address(graph, tensor);
    Node *node = vec_try_push(&graph->nodes);
    if (!node)
        return NONE;
    int repeat = *named ? graph->nodes.items[*named - 1].repeat + 1 : 0;
    /* An activation keeps its axis of tokens, even when there is one. */
    bool is_list = kind == NODE_LEAF && tensor->type >= GGML_I8 && tensor->type <= GGML_I64;
    int least_rank = kind == NODE_WEIGHT || is_list ? 1 : 2;
    *node = (Node){
        .kind = kind, .tensor = tensor, .repeat = repeat, .form = form_of(tensor, least_rank)};
    if (repeat)
        PRINT(node->name, "%.*s:%d", GGML_NAME_BYTES, name, repeat);
    else
        PRINT(node->name, "%s", name);
    tensor_device(tensor, node->device);
    *named = graph->nodes.count;
    *addressed = graph->nodes.count;
    return graph->nodes.count - 1;
}

/* The scheduler puts copies in place of inputs from another device, and calls them
 * "CUDA0#name#0". Gives the name of the original, and whether this is a copy. */
static bool read_name(const GgmlTensor *tensor, char name[GGML_NAME_BYTES]) {
    const char *first = tensor->op ? NULL : memchr(tensor->name, '#', strnlen(tensor->name, 63));
    const char *start = first ? first + 1 : tensor->name;
    print_within(name, GGML_NAME_BYTES, "%.*s", (int)strcspn(start, first ? "#" : ""), start);
    if (!*name)
        print_within(name, GGML_NAME_BYTES, "unnamed");
    return first;
}

static int find_or_add_input(Graph *graph, Model *model, const GgmlTensor *tensor) {
    int index = graph_find(graph, tensor);
    if (index != NONE)
        return index;
    char name[GGML_NAME_BYTES];
    bool is_copy = read_name(tensor, name);
    const Weight *weight = NULL;
    if (is_copy)
        weight = model_weight_at(model, name);
    else if (!tensor->op && tensor_is_of_weights(tensor))
        weight = model_weight_of(model, tensor);
    const char *known = weight ? weight->path : name;
    index = *slot_by_name(graph, known) - 1;
    if (index != NONE && (weight || is_copy))
        return index;
    index = add_node(graph, tensor, weight ? NODE_WEIGHT : NODE_LEAF, known);
    if (index != NONE)
        graph->nodes.items[index].is_copy = is_copy;
    return index;
}

static bool computes_nothing(const char *op) {
    static const char *const views[] = {"VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE", "NONE"};
    for (int i = 0; i < COUNT_OF(views); i++)
        if (strcmp(op, views[i]) == 0)
            return true;
    return false;
}

static bool add_op(Graph *graph, Model *model, const GgmlTensor *tensor) {
    int inputs[GGML_SOURCES];
    int count = 0;
    for (int i = 0; i < GGML_SOURCES; i++) {
        inputs[i] = NONE;
        if (!tensor->src[i] || tensor->src[i] == tensor) /* a cast is its own destination */
            continue;
        inputs[i] = find_or_add_input(graph, model, tensor->src[i]);
        if (inputs[i] == NONE)
            return false;
        count = i + 1;
    }
    char name[GGML_NAME_BYTES];
    read_name(tensor, name);
    int index = add_node(graph, tensor, NODE_OP, name);
    if (index == NONE)
        return false;
    Node *node = &graph->nodes.items[index];
    PRINT(node->op, "%s", ggml.op_desc(tensor));
    node->is_view = computes_nothing(node->op);
    node->input_count = count;
    memcpy(node->inputs, inputs, sizeof inputs);
    memcpy(node->params, tensor->op_params, sizeof node->params);
    return true;
}

static bool add_ops(Graph *graph, Model *model, GgmlGraph *source) {
    bool has_marks = graph_marks_computed(source);
    bool ok = true;
    models_lock();
    for (int i = 0, count = ggml.graph_n_nodes(source); ok && i < count; i++) {
        const GgmlTensor *tensor = ggml.graph_node(source, i);
        if (tensor->op && (!has_marks || tensor->flags & GGML_FLAG_COMPUTE))
            ok = add_op(graph, model, tensor);
    }
    models_unlock();
    return ok;
}

/* In the last layer, llama.cpp goes on with just the tokens that are to be scored. */
static int find_output_rows(const Graph *graph) {
    for (int i = graph->output; i >= 0; i--) {
        const Node *node = &graph->nodes.items[i];
        if (strcmp(node->op, "GET_ROWS") != 0 || node->input_count < 2)
            continue;
        const Node *from = &graph->nodes.items[node->inputs[0]];
        const Node *rows = &graph->nodes.items[node->inputs[1]];
        bool has_tokens = graph->tokens != NONE &&
                          from->form.ne[1] == graph->nodes.items[graph->tokens].form.ne[0];
        if (has_tokens && from->kind == NODE_OP && !from->is_view && rows->kind == NODE_LEAF)
            return node->inputs[1];
    }
    return NONE;
}

/* llama.cpp leaves these inputs with ggml's numbers for names. */
static void name_input(Graph *graph, int index, const char *name) {
    bool is_unnamed = index != NONE && strncmp(graph->nodes.items[index].name, "leaf_", 5) == 0;
    if (is_unnamed && !*slot_by_name(graph, name)) {
        PRINT(graph->nodes.items[index].name, "%s", name);
        graph->nodes.items[index].repeat = 0;
    }
}

static void find_ends(Graph *graph, const Landmarks *landmarks) {
    graph->tokens = graph_find(graph, landmarks->tokens);
    graph->positions = graph_find(graph, landmarks->positions);
    graph->output = graph_find(graph, landmarks->logits);
    if (graph->output == NONE)
        graph->output = graph->nodes.count - 1;
    graph->output_rows = find_output_rows(graph);
    name_input(graph, graph->tokens, "inp_tokens");
    name_input(graph, graph->positions, "inp_pos");
    name_input(graph, graph->output_rows, "inp_out_ids");
}

Graph *graph_copy(GgmlGraph *source, Model *model, const Landmarks *landmarks) {
    int count = ggml.graph_n_nodes(source);
    Graph *graph = count <= MOST_NODES ? calloc(1, sizeof *graph) : NULL;
    if (!graph)
        return NULL;
    graph->references = 1;
    graph->slots = (size_t)count * (GGML_SOURCES + 1) + 1; /* so that one is always free */
    graph->by_address = calloc(graph->slots, sizeof(int));
    graph->by_name = calloc(graph->slots, sizeof(int));
    bool ok = graph->by_address && graph->by_name && add_ops(graph, model, source) &&
              graph->nodes.count && graph_find_modules(graph);
    if (!ok) {
        graph_free(graph);
        return NULL;
    }
    find_ends(graph, landmarks);
    return graph;
}

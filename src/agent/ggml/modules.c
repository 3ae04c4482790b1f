/* ggml has no modules. An op that uses blk.3.attn_q.weight is taken to be in blk.3.attn_q, and one
 * without weights in the layer that its name ends with, as in Qcur-3, or else in the last one. */
#include "agent/ggml/graph.h"
#include "agent/ggml/vec.h"

#define DIGITS "0123456789"
#define LAST_OUTPUT "result_embd" /* T5 gives this name to its last l_out */

typedef struct {
    char stack[PATH_BYTES]; /* such as "blk." */
    char layer[PATH_BYTES]; /* empty between layers */
} Place;

const Node *graph_weight_behind(const Graph *graph, int index) {
    while (index != NONE && graph->nodes.items[index].is_view)
        index = graph->nodes.items[index].inputs[0];
    bool is_weight = index != NONE && graph->nodes.items[index].kind == NODE_WEIGHT;
    return is_weight ? &graph->nodes.items[index] : NULL;
}

static const Node *weight_used_by(const Graph *graph, const Node *op) {
    for (int i = 0; i < op->input_count; i++) {
        const Node *weight = graph_weight_behind(graph, op->inputs[i]);
        if (weight)
            return weight;
    }
    return NULL;
}

/* The length of "blk.3" in a path that starts so; 0 outside the layers. */
static int layer_length(const char *path) {
    for (const char *dot = strchr(path, '.'); dot; dot = strchr(dot + 1, '.')) {
        const char *end = dot + 1 + strspn(dot + 1, DIGITS);
        if (end > dot + 1 && (*end == '.' || !*end))
            return (int)(end - path);
    }
    return 0;
}

/* Moves to the layer that a name such as "Qcur-3 (view)" tells. */
static bool follow_name(Place *place, const char *name) {
    const char *dash = strrchr(name, '-');
    int digits = dash ? (int)strspn(dash + 1, DIGITS) : 0;
    if (digits)
        PRINT(place->layer, "%s%.*s", place->stack, digits, dash + 1);
    else if (strncmp(name, "result_", 7) == 0 && strcmp(name, LAST_OUTPUT) != 0)
        *place->layer = '\0';
    return digits;
}

static void follow_weight(Place *place, const char *path) {
    PRINT(place->layer, "%.*s", layer_length(path), path);
    const char *dot = strrchr(place->layer, '.');
    if (dot)
        PRINT(place->stack, "%.*s", (int)(dot + 1 - place->layer), place->layer);
}

static bool ends_layer(const Node *op) {
    bool is_named_so = strncmp(op->name, "l_out-", 6) == 0 || strcmp(op->name, LAST_OUTPUT) == 0;
    return is_named_so && !op->is_view;
}

/* A norm is two ops or three, of which the first has no weight. */
static void adopt_norm(Graph *graph, const Node *op) {
    Node *norm = op->inputs[0] == NONE ? NULL : &graph->nodes.items[op->inputs[0]];
    if (norm && strcmp(op->op, "MUL") == 0 && strstr(norm->op, "NORM"))
        memcpy(norm->module, op->module, sizeof norm->module);
}

/* NULL unless there is an op, and its kind starts so. */
static Node *operand(Graph *graph, const Node *op, const char *kind, int which) {
    bool has_it = op && strncmp(op->op, kind, strlen(kind)) == 0 && which < op->input_count;
    return has_it && op->inputs[which] != NONE ? &graph->nodes.items[op->inputs[which]] : NULL;
}

/* A LoRA adapter makes W x + scale * B (A x) of a product, and all of that is the module. */
static void adopt_adapter(Graph *graph, Node *sum) {
    const Node *base = operand(graph, sum, "ADD", 0);
    Node *scaled = operand(graph, sum, "ADD", 1);
    Node *outer = operand(graph, scaled, "SCALE", 0);
    const Node *matrix = operand(graph, outer, "MUL_MAT", 0);
    Node *inner = operand(graph, outer, "MUL_MAT", 1);
    if (!base || !matrix || !inner || !strstr(matrix->name, ".lora_b"))
        return;
    Node *parts[] = {inner, outer, scaled, sum};
    for (int i = 0; i < COUNT_OF(parts); i++)
        memmove(parts[i]->module, base->module, sizeof base->module);
}

/* All layers share some weights, such as the factors of RoPE. BERT's norm of the embeddings is
 * not among them, though its ops are numbered as the first layer's. */
static bool is_shared(const Node *weight, const Node *op, bool is_numbered) {
    if (layer_length(weight->name) || strstr(weight->name, "_norm."))
        return false;
    return is_numbered || strcmp(op->op, "ROPE") == 0;
}

static void place_op(Graph *graph, Node *op, Place *place) {
    const Node *weight = weight_used_by(graph, op);
    bool is_numbered = follow_name(place, op->name);
    bool is_own = weight && !is_shared(weight, op, is_numbered);
    const char *dot = is_own ? strrchr(weight->name, '.') : NULL;
    if (!dot) {
        memcpy(op->module, place->layer, sizeof op->module);
        adopt_adapter(graph, op);
    } else {
        bool is_tied_head = strncmp(weight->name, "token_embd.", 11) == 0 && !op->is_view &&
                            strcmp(op->op, "MUL_MAT") == 0;
        if (is_tied_head)
            PRINT(op->module, "output");
        else
            PRINT(op->module, "%.*s", (int)(dot - weight->name), weight->name);
        follow_weight(place, op->module);
        adopt_norm(graph, op);
    }
    if (ends_layer(op))
        *place->layer = '\0';
}

static int activation_of(const Graph *graph, const Node *op) {
    for (int i = 0; i < op->input_count; i++)
        if (op->inputs[i] != NONE && !graph_weight_behind(graph, op->inputs[i]))
            return op->inputs[i];
    return NONE;
}

static Module *find_or_add(Graph *graph, const char *path, int length, int first) {
    for (int i = graph->modules.count - 1; i >= 0; i--) {
        Module *module = &graph->modules.items[i];
        if (strncmp(module->path, path, length) == 0 && !module->path[length])
            return module;
    }
    Module *module = vec_try_push(&graph->modules);
    if (module) {
        *module = (Module){.first = first, .input = NONE, .output = NONE};
        PRINT(module->path, "%.*s", length, path);
        module->is_layer = layer_length(module->path) == length;
    }
    return module;
}

/* Counts an op to the module that the first `length` bytes of its own name. */
static bool extend(Graph *graph, int index, int length) {
    const Node *op = &graph->nodes.items[index];
    Module *module = find_or_add(graph, op->module, length, index);
    if (!module)
        return false;
    /* A layer may begin by fetching a state or a mask, which is not what it is given. */
    bool may_begin = !module->is_layer || op->module[length] || strstr(op->op, "NORM");
    if (module->input == NONE && may_begin)
        module->input = activation_of(graph, op);
    if (module->output == NONE || !ends_layer(&graph->nodes.items[module->output]))
        module->output = index;
    return true;
}

bool graph_find_modules(Graph *graph) {
    Place place = {.stack = "blk."};
    for (int i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i].kind == NODE_OP)
            place_op(graph, &graph->nodes.items[i], &place);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *op = &graph->nodes.items[i];
        if (!*op->module || op->is_view)
            continue;
        int layer = layer_length(op->module);
        if (layer && op->module[layer] && !extend(graph, i, layer))
            return false;
        if (!extend(graph, i, (int)strlen(op->module)))
            return false;
    }
    return true;
}

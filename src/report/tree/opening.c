/* What is open when a screen first shows the tree: the way down to one layer's inside, and then
 * whatever else fits. */
#include "report/tree/nodes.h"

/* From the most wanted. */
typedef enum { WANT_BLOCK, WANT_MODULES, WANT_TENSORS, WANT_REPEAT, WANT_NOTHING } Want;

typedef struct {
    Tree *tree;
    Node *nodes;
    int layer; /* the node whose inside is shown, or NONE */
    int tries;
} Opening;

enum { MOST_TRIES = 200 };

static int64_t weight_of(const Opening *opening, int node) {
    return tree_totals(opening->tree, node).elements;
}

static bool holds_modules(const Node *nodes, int node) {
    for (int at = node + 1; at < nodes[node].end; at = nodes[at].end)
        if (nodes[at].kind != NODE_TENSOR)
            return true;
    return false;
}

static bool holds_only_tensors(const Node *nodes, int node) {
    return nodes[node].end > node + 1 && !holds_modules(nodes, node);
}

/* The headings of modalities are what that view is for. */
static bool is_group(const Opening *opening, int node) {
    return opening->nodes[node].kind == NODE_HEADING &&
           opening->tree->headings.items[opening->nodes[node].ref].module == NONE;
}

/* The heaviest of the node's closed children that hold modules, or NONE. */
static int heaviest_inside(const Opening *opening, int node) {
    const Node *nodes = opening->nodes;
    if (nodes[node].kind == NODE_RUN)
        return nodes[node + 1].open ? NONE : node + 1;
    int best = NONE;
    int64_t most = -1;
    for (int at = node + 1; at < nodes[node].end; at = nodes[at].end) {
        int64_t weight = !nodes[at].open && holds_modules(nodes, at) ? weight_of(opening, at) : -1;
        if (weight > most) {
            best = at;
            most = weight;
        }
    }
    return best;
}

static bool is_layer(const Opening *opening, int node) {
    const Node *own = &opening->nodes[node];
    if (own->kind != NODE_MODULE || own->ref == ROOT_MODULE)
        return false;
    const Module *module = model_module(opening->tree->outline.subject->model, own->ref);
    return text_is_digit(module->label[0]) || opening->nodes[own->parent].kind == NODE_RUN;
}

/* The heaviest layer that can open with all else still in view, or NONE. It leaves open the nodes
 * that it has tried. */
static int find_fitting_layer(Opening *opening, int node, int free_rows) {
    opening->nodes[node].open = true;
    free_rows -= nodes_count_children(opening->nodes, node);
    if (free_rows < 0 || ++opening->tries > MOST_TRIES)
        return NONE;
    if (is_layer(opening, node))
        return node;
    for (int child; (child = heaviest_inside(opening, node)) != NONE;) {
        int layer = find_fitting_layer(opening, child, free_rows);
        if (layer != NONE)
            return layer;
    }
    return NONE;
}

static void close_all(Opening *opening) {
    for (int node = 0; node < opening->tree->outline.nodes.count; node++)
        opening->nodes[node].open = node == 0 || is_group(opening, node);
}

/* Where no layer fits, it follows the weight down for as long as what opens can be seen. */
static void open_a_layer(Opening *opening, int room) {
    Node *nodes = opening->nodes;
    opening->layer = find_fitting_layer(opening, 0, room - 1);
    close_all(opening);
    for (int node = opening->layer; node != NONE; node = nodes[node].parent)
        nodes[node].open = true;
    if (opening->layer != NONE)
        return;
    int row = 0;
    for (int node = 0; node != NONE && row + 1 < room;) {
        nodes[node].open = true;
        if (is_layer(opening, node)) {
            opening->layer = node;
            return;
        }
        node = heaviest_inside(opening, node);
        outline_refresh(&opening->tree->outline);
        row = node == NONE ? 0 : outline_row_of(&opening->tree->outline, node);
    }
}

/* True inside a run, apart from its first member. */
static bool is_repeat(const Node *nodes, int node) {
    for (; nodes[node].parent != NONE; node = nodes[node].parent)
        if (nodes[nodes[node].parent].kind == NODE_RUN && node != nodes[node].parent + 1)
            return true;
    return false;
}

static Want want_of(const Opening *opening, int node) {
    const Node *nodes = opening->nodes;
    if (nodes[node].open || nodes[node].end == node + 1)
        return WANT_NOTHING;
    if (is_repeat(nodes, node))
        return WANT_REPEAT;
    if (!holds_modules(nodes, node))
        return WANT_TENSORS;
    return nodes[node].parent == opening->layer ? WANT_BLOCK : WANT_MODULES;
}

/* Opens the node with what goes with it, unless only `trying`, and returns the rows that this adds.
 * A run opens with its first member, and siblings show their tensors together. */
static int open_node(Opening *opening, int node, bool trying) {
    Node *nodes = opening->nodes;
    if (holds_modules(nodes, node)) {
        nodes[node].open = !trying;
        int added = nodes_count_children(nodes, node);
        if (nodes[node].kind == NODE_RUN && !is_repeat(nodes, node) &&
            holds_modules(nodes, node + 1))
            added += open_node(opening, node + 1, trying);
        return added;
    }
    int parent = nodes[node].parent;
    int first = nodes[parent].kind == NODE_RUN ? node : parent + 1;
    int end = nodes[parent].kind == NODE_RUN ? node + 1 : nodes[parent].end;
    int added = 0;
    for (int at = first; at < end; at = nodes[at].end)
        if (!nodes[at].open && holds_only_tensors(nodes, at)) {
            nodes[at].open = !trying;
            added += nodes_count_children(nodes, at);
        }
    return added;
}

static bool is_better(const Opening *opening, int node, int other) {
    Want want = want_of(opening, node);
    int order = COMPARE(want, want_of(opening, other));
    if (!order && want != WANT_TENSORS)
        order = COMPARE(opening->nodes[node].depth, opening->nodes[other].depth);
    return order ? order < 0 : weight_of(opening, node) > weight_of(opening, other);
}

static int best_that_fits(Opening *opening, int free_rows) {
    const IntVec *rows = &opening->tree->outline.rows;
    int best = NONE;
    for (int row = 0; row < rows->count; row++) {
        int node = rows->items[row];
        if (want_of(opening, node) == WANT_NOTHING)
            continue;
        if (best != NONE && !is_better(opening, node, best))
            continue;
        if (open_node(opening, node, true) <= free_rows)
            best = node;
    }
    return best;
}

void tree_open_to_fit(Outline *outline, int rows) {
    Opening opening = {(Tree *)outline, outline->nodes.items, NONE, 0};
    close_all(&opening);
    if (!opening.tree->options.modalities)
        open_a_layer(&opening, rows);
    outline_refresh(outline);
    while (outline->rows.count < rows) {
        int node = best_that_fits(&opening, rows - outline->rows.count);
        if (node == NONE)
            break;
        open_node(&opening, node, false);
        outline_refresh(outline);
    }
}

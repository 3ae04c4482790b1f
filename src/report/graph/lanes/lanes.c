/* The outline of a folded graph, with each op's weights under it. */
#include "analysis/graph/plumbing.h"
#include "report/graph/lanes/nodes.h"

static void add_weights(Lanes *lanes, int node) {
    const Graph *graph = graph_of(&lanes->outline);
    Indices uses = folded_uses(lanes->folded, node);
    for (int i = 0; i < uses.count; i++) {
        int used = uses.items[i];
        int weight = used == NONE ? NONE : graph->values.items[lanes->folded->sources[used]].tensor;
        if (lanes->folded->options.plumbing)
            weight = value_weight(graph, used);
        if (weight != NONE)
            outline_add(&lanes->outline, NODE_WEIGHT, weight, 0);
    }
}

static void add_nodes(Lanes *lanes) {
    Outline *outline = &lanes->outline;
    for (int node = 1; node < lanes->folded->nodes.count; node++) {
        outline_begin(outline, NODE_FOLDED, node, 0, false);
        if (folded_node(lanes->folded, node)->kind == FOLDED_OP)
            add_weights(lanes, node);
        while (outline->building != NONE && lanes_folded(lanes, outline->building)->end == node + 1)
            outline_end(outline);
    }
}

static Target target_of(Outline *outline, int node) {
    const FoldedNode *own = lanes_folded((Lanes *)outline, node);
    if (!own)
        return TARGET(TENSOR, outline->nodes.items[node].ref);
    switch (own->kind) {
    case FOLDED_OP:
        return TARGET(OP, own->ref);
    case FOLDED_INPUT:
    case FOLDED_OUTPUT:
        return TARGET(VALUE, own->ref);
    case FOLDED_SUBGRAPH:
    case FOLDED_INPUTS:
    case FOLDED_OUTPUTS:
        return (Target){0};
    default:
        return TARGET(MODULE, own->module);
    }
}

static void add_name(Outline *outline, int node, Text *text) {
    const Lanes *lanes = (Lanes *)outline;
    const Graph *graph = graph_of(outline);
    const FoldedNode *own = lanes_folded(lanes, node);
    int ref = outline->nodes.items[node].ref;
    if (!own)
        tensor_add_name(text, model_tensor(outline->subject->model, ref));
    else if (own->kind == FOLDED_OP)
        text_add(text, op_title(graph, &graph->ops.items[own->ref]));
    else if (own->kind == FOLDED_SUBGRAPH)
        text_add(text, graph->blocks.items[own->ref].name);
    else if (own->kind == FOLDED_INPUT || own->kind == FOLDED_OUTPUT)
        text_add(text, graph->values.items[own->ref].name);
    else if (own->kind == FOLDED_MODULE || own->kind == FOLDED_REPEATS)
        folded_add_path(text, lanes->folded, ROOT_MODULE, ref);
    else
        folded_add_title(text, lanes->folded, ref);
}

static void rows_changed(Outline *outline) {
    lanes_lay_out((Lanes *)outline);
    lanes_measure((Lanes *)outline);
}

static void done(Outline *outline) {
    Lanes *lanes = (Lanes *)outline;
    folded_free(lanes->folded);
    free(lanes->costs);
    free(lanes->profiles);
    free(lanes->rows);
}

static bool opens_unasked(const Outline *outline, int node) {
    const Lanes *lanes = (const Lanes *)outline;
    const FoldedNode *own = lanes_folded(lanes, node);
    if (!own || own->kind == FOLDED_REPEATS || own->kind == FOLDED_MICRO_BATCHES)
        return false;
    if (own->kind == FOLDED_OP)
        return own->end > outline->nodes.items[node].ref + 1;
    bool is_one_thing =
        own->kind == FOLDED_PATTERN || own->kind == FOLDED_INPUTS || own->kind == FOLDED_OUTPUTS;
    return !is_one_thing || lanes->folded->options.unfolded;
}

void lanes_open_to_depth(Outline *lanes, int levels) {
    for (int at = 0; at < lanes->nodes.count; at++) {
        Node *node = &lanes->nodes.items[at];
        node->open =
            node->depth < levels && outline_has_children(lanes, at) && opens_unasked(lanes, at);
    }
    outline_refresh(lanes);
}

/* A run of loose ops says the least, so it comes last. */
static int worth_of(const Outline *outline, int node) {
    bool is_run = lanes_folded((const Lanes *)outline, node)->kind == FOLDED_RUN;
    return is_run ? 0 : outline->nodes.items[node].end - node;
}

/* Opens the largest closed row that still fits, again and again, so the whole model stays in view.
 */
void lanes_open_to_fit(Outline *lanes, int rows) {
    Node *nodes = lanes->nodes.items;
    lanes_open_to_depth(lanes, 0);
    for (int shown = lanes->rows.count; shown < rows;) {
        int best = NONE;
        for (int at = 0; at < lanes->nodes.count; at = nodes[at].open ? at + 1 : nodes[at].end)
            if (!nodes[at].open && outline_has_children(lanes, at) && opens_unasked(lanes, at) &&
                (best == NONE || worth_of(lanes, at) > worth_of(lanes, best)) &&
                nodes_count_children(nodes, at) <= rows - shown)
                best = at;
        if (best == NONE)
            break;
        nodes[best].open = true;
        shown += nodes_count_children(nodes, best);
    }
    outline_refresh(lanes);
}

const Folded *lanes_folded_graph(const Outline *lanes) {
    return ((const Lanes *)lanes)->folded;
}

int lanes_folded_node(const Outline *lanes, int node) {
    const Node *own = &lanes->nodes.items[node];
    return own->kind == NODE_FOLDED ? own->ref : lanes->nodes.items[own->parent].ref;
}

int lanes_node_for(const Outline *lanes, int folded_node) {
    int low = 0;
    int high = lanes->nodes.count - 1;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (lanes_folded_node(lanes, middle) < folded_node)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Outline *lanes_new(const Subject *subject, const FoldOptions *options) {
    static const OutlineOps ops = {.line = lanes_line,
                                   .name = add_name,
                                   .keywords = target_add_keywords,
                                   .target = target_of,
                                   .head = lanes_head,
                                   .foot = lanes_foot,
                                   .rows_changed = rows_changed,
                                   .done = done};
    Lanes *lanes = outline_new(sizeof *lanes, &ops, subject);
    lanes->folded = folded_new(subject->model, options);
    add_nodes(lanes);
    return &lanes->outline;
}

/* The boxes of a level, and the arrows between them. */
#include "analysis/graph/plumbing.h"
#include "report/graph/boxes/levels.h"
#include "report/graph/boxes/parts.h"
#include "report/graph/ops.h"

typedef struct {
    Diagram *diagram;
    const Folded *folded;
    FoldedLevel edges;
    int *boxes;  /* by node, of the level or an entry: 1 + its box */
    int *exits;  /* by node that is fed, or 0 for an unknown one: likewise */
    int *takers; /* by value that leaves the level: the first node outside that takes it, or 0 */
} Gatherer;

static bool is_kind(const Diagram *diagram, int box, FoldedKind one, FoldedKind many) {
    const Box *own = &diagram->boxes.items[box];
    if (own->role != BOX_INNER)
        return false;
    FoldedKind kind = folded_node(diagram->folded, own->node)->kind;
    return kind == one || kind == many;
}

bool box_is_source(const Diagram *diagram, int box) {
    return diagram->boxes.items[box].role == BOX_ENTRY ||
           is_kind(diagram, box, FOLDED_INPUT, FOLDED_INPUTS);
}

bool box_is_sink(const Diagram *diagram, int box) {
    return diagram->boxes.items[box].role == BOX_EXIT ||
           is_kind(diagram, box, FOLDED_OUTPUT, FOLDED_OUTPUTS);
}

int boxes_weight(const Folded *folded, int node, int i) {
    const Graph *graph = folded->model->graph;
    int used = folded_uses(folded, node).items[i];
    if (used == NONE)
        return NONE;
    int weight = folded->options.plumbing ? value_weight(graph, used)
                                          : graph->values.items[folded->sources[used]].tensor;
    if (weight == NONE)
        return NONE;
    const Array *form = tensor_form(model_tensor(folded->model, weight));
    bool is_setting =
        !form->rank || (form->rank == 1 && text_equal(dtype_name(form->dtype), "i64"));
    return is_setting ? NONE : weight;
}

/* Returns 1 + its index. */
static int add_box(Diagram *diagram, BoxRole role, int node) {
    vec_push(&diagram->boxes,
             {.node = node, .role = role, .repeats = NONE, .value = NONE, .wire = NONE});
    return diagram->boxes.count;
}

/* The largest node that makes the value and does not hold the level. Of repeats, it is the one. */
static int giver_of(const Gatherer *gatherer, int value) {
    const Folded *folded = gatherer->folded;
    int node = folded->makers[value];
    while (!folded_contains(folded, level_around(folded, node), gatherer->diagram->level))
        node = level_around(folded, node);
    return node;
}

static void find_takers(Gatherer *gatherer, const FoldedEdges *edges) {
    const Folded *folded = gatherer->folded;
    for (int at = gatherer->diagram->level; at; at = folded_node(folded, at)->parent) {
        FoldedLevel around = folded_level(edges, folded_node(folded, at)->parent);
        for (int i = 0; i < around.count; i++) {
            const FoldedEdge *edge = &around.items[i];
            if (edge->from == at && edge->to != NONE && !gatherer->takers[edge->value])
                gatherer->takers[edge->value] = edge->to;
        }
    }
}

static void add_boxes(Gatherer *gatherer) {
    Diagram *diagram = gatherer->diagram;
    const Folded *folded = gatherer->folded;
    for (int i = 0; i < gatherer->edges.count; i++) {
        const FoldedEdge *edge = &gatherer->edges.items[i];
        int giver = edge->from == NONE ? giver_of(gatherer, edge->value) : NONE;
        if (giver != NONE && !gatherer->boxes[giver])
            gatherer->boxes[giver] = add_box(diagram, BOX_ENTRY, giver);
    }
    diagram->first_inner = diagram->boxes.count;
    for (int at = diagram->level + 1; at < folded_node(folded, diagram->level)->end;
         at = folded_node(folded, at)->end) {
        if (level_repeated(folded, at) == NONE)
            add_box(diagram, BOX_INNER, at);
        else
            vec_last(&diagram->boxes)->repeats = at;
        gatherer->boxes[at] = diagram->boxes.count;
    }
    diagram->end_inner = diagram->boxes.count;
}

static int exit_for(Gatherer *gatherer, int value) {
    int taker = gatherer->takers[value];
    if (!gatherer->exits[taker])
        gatherer->exits[taker] = add_box(gatherer->diagram, BOX_EXIT, taker ? taker : NONE);
    return gatherer->exits[taker] - 1;
}

static int64_t bytes_of(const Diagram *diagram, int value) {
    bool lower_bound = false;
    return cost_value_bytes(type_of_value(diagram->subject, value), &lower_bound);
}

static void note_value(Diagram *diagram, int box, const FoldedEdge *edge) {
    Box *own = &diagram->boxes.items[box];
    int value =
        folded_leaving(diagram->folded, edge->from == NONE ? own->node : edge->from, edge->value);
    if (own->value != NONE)
        own->more_values++;
    if (own->value == NONE || bytes_of(diagram, value) > bytes_of(diagram, own->value))
        own->value = value;
}

static int by_ends(const void *a, const void *b) {
    const Arrow *one = a;
    const Arrow *other = b;
    return one->from == other->from ? COMPARE(one->to, other->to) : COMPARE(one->from, other->from);
}

/* What a forward op saves for the backward pass does not count among the values of its wire. */
static bool is_saved(const Diagram *diagram, int from, int to) {
    const Box *boxes = diagram->boxes.items;
    return boxes[from].role == BOX_INNER && boxes[to].node != NONE &&
           !folded_node(diagram->folded, boxes[from].node)->backward &&
           folded_node(diagram->folded, boxes[to].node)->backward;
}

static void add_arrows(Gatherer *gatherer) {
    Diagram *diagram = gatherer->diagram;
    bool *noted = mem_array(bool, gatherer->folded->model->graph->values.count);
    for (int i = 0; i < gatherer->edges.count; i++) {
        const FoldedEdge *edge = &gatherer->edges.items[i];
        int from =
            gatherer->boxes[edge->from == NONE ? giver_of(gatherer, edge->value) : edge->from] - 1;
        int to = edge->to == NONE ? exit_for(gatherer, edge->value) : gatherer->boxes[edge->to] - 1;
        if (from == to)
            continue;
        bool saved = is_saved(diagram, from, to);
        vec_push(&diagram->arrows, {from, to, .named = saved || from > to});
        if (!noted[edge->value] && !(saved && diagram->boxes.items[from].value != NONE))
            note_value(diagram, from, edge);
        noted[edge->value] = true;
    }
    free(noted);
}

/* Leaves one arrow for each pair of boxes, and lists those of each box. */
static void index_arrows(Diagram *diagram) {
    Arrow *arrows = diagram->arrows.items;
    Box *boxes = diagram->boxes.items;
    if (diagram->arrows.count > 1)
        qsort(arrows, diagram->arrows.count, sizeof *arrows, by_ends);
    int count = 0;
    for (int i = 0; i < diagram->arrows.count; i++) {
        if (count && !by_ends(&arrows[count - 1], &arrows[i]))
            continue;
        arrows[count++] = arrows[i];
        boxes[arrows[i].from + 1].first_out++;
        boxes[arrows[i].to].first_in++;
    }
    diagram->arrows.count = count;
    for (int box = 1; box <= diagram->box_count; box++) {
        boxes[box].first_out += boxes[box - 1].first_out;
        boxes[box].first_in += boxes[box - 1].first_in;
    }
    diagram->ins = mem_array(int, count);
    for (int i = count - 1; i >= 0; i--)
        diagram->ins[--boxes[arrows[i].to].first_in] = i;
}

/* Those that its ops use, each once. */
static void count_parameters(Diagram *diagram) {
    const Folded *folded = diagram->folded;
    int *counted_in = mem_array(int, model_tensor_count(folded->model));
    for (int box = diagram->first_inner; box < diagram->end_inner; box++) {
        Box *own = &diagram->boxes.items[box];
        int end = folded_node(folded, own->repeats == NONE ? own->node : own->repeats)->end;
        for (int node = own->node + 1; node < end; node++)
            for (int i = 0; i < folded_uses(folded, node).count; i++) {
                int weight = boxes_weight(folded, node, i);
                if (weight == NONE || counted_in[weight] == box + 1)
                    continue;
                counted_in[weight] = box + 1;
                const Tensor *tensor = model_tensor(folded->model, weight);
                if (tensor->kind == KIND_PARAMETER)
                    own->parameters += MIN(tensor_form(tensor)->count, INT64_MAX - own->parameters);
            }
    }
    free(counted_in);
}

void boxes_gather(Diagram *diagram, const FoldedEdges *edges) {
    const Folded *folded = diagram->folded;
    Gatherer gatherer = {.diagram = diagram,
                         .folded = folded,
                         .edges = folded_level(edges, diagram->level),
                         .boxes = mem_array(int, folded->nodes.count),
                         .exits = mem_array(int, folded->nodes.count),
                         .takers = mem_array(int, folded->model->graph->values.count)};
    find_takers(&gatherer, edges);
    add_boxes(&gatherer);
    add_arrows(&gatherer);
    diagram->box_count = diagram->boxes.count;
    add_box(diagram, BOX_EXIT, NONE);
    index_arrows(diagram);
    count_parameters(diagram);
    free(gatherer.boxes);
    free(gatherer.exits);
    free(gatherer.takers);
}

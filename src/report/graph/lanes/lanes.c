/* Groups the ops by module, and folds the repeats. */
#include "analysis/graph/plumbing.h"
#include "report/graph/lanes/nodes.h"

enum { SHORTEST_FOLD = 2 };

/* Some consecutive ops. */
typedef struct {
    const int *ops;
    int count;
} Stretch;

static void add_block(Lanes *lanes, int block, int module);
static void add_stretch(Lanes *lanes, Stretch stretch, int parent, int ancestor);

static const Model *model_of(const Lanes *lanes) {
    return lanes->outline.subject->model;
}

/* The child of `parent` that holds the op, or NONE if no child does. */
static int child_holding(const Lanes *lanes, int parent, int op) {
    int module = graph_of(&lanes->outline)->ops.items[op].module;
    while (model_module(model_of(lanes), module)->depth >
           model_module(model_of(lanes), parent)->depth + 1)
        module = model_module(model_of(lanes), module)->parent;
    return model_module(model_of(lanes), module)->parent == parent ? module : NONE;
}

/* The leading ops that one child holds, in one pass. */
static Stretch leading(const Lanes *lanes, Stretch stretch, int parent) {
    const Op *ops = graph_of(&lanes->outline)->ops.items;
    int child = child_holding(lanes, parent, stretch.ops[0]);
    int count = 1;
    while (child != NONE && count < stretch.count &&
           child_holding(lanes, parent, stretch.ops[count]) == child &&
           ops[stretch.ops[count]].backward == ops[stretch.ops[0]].backward)
        count++;
    return (Stretch){stretch.ops, count};
}

static Stretch after(Stretch whole, Stretch part) {
    return (Stretch){part.ops + part.count, (int)(whole.ops + whole.count - part.ops) - part.count};
}

static void add_op(Lanes *lanes, int index, int ancestor) {
    const Graph *graph = graph_of(&lanes->outline);
    const Op *op = &graph->ops.items[index];
    outline_begin(&lanes->outline, NODE_OP, index, ancestor, false);
    for (int i = 0; i < op->inputs.count; i++)
        if (value_weight(graph, op->inputs.items[i]) != NONE)
            outline_add(&lanes->outline, NODE_WEIGHT, value_weight(graph, op->inputs.items[i]), 0);
    for (int k = 0, block; (block = op_subgraph(op, k, NULL)) != NONE; k++) {
        outline_begin(&lanes->outline, NODE_SUBGRAPH, block, k, true);
        add_block(lanes, block, op->module);
        outline_end(&lanes->outline);
    }
    outline_end(&lanes->outline);
}

static void begin_group(Lanes *lanes, Group group, Stretch stretch) {
    group.op_count = stretch.count;
    group.backward = graph_of(&lanes->outline)->ops.items[stretch.ops[0]].backward;
    vec_push(&lanes->groups, group);
    outline_begin(&lanes->outline, NODE_GROUP, lanes->groups.count - 1, 0, true);
}

/* A module gets a row unless it has one op, only wraps another, or is just a list of layers. */
static void add_module(Lanes *lanes, Stretch stretch, int module, int ancestor) {
    int child = child_holding(lanes, module, stretch.ops[0]);
    bool wraps = child != NONE && leading(lanes, stretch, module).count == stretch.count;
    bool is_list = !text_is_digit(model_module(model_of(lanes), module)->label[0]);
    for (int i = 0; is_list && i < stretch.count; i++) {
        int holder = child_holding(lanes, module, stretch.ops[i]);
        is_list = holder != NONE && text_is_digit(model_module(model_of(lanes), holder)->label[0]);
    }
    if (stretch.count == 1 || wraps || is_list) {
        add_stretch(lanes, stretch, module, ancestor);
        return;
    }
    begin_group(lanes, (Group){.module = module, .run = 1, .ancestor = ancestor}, stretch);
    add_stretch(lanes, stretch, module, module);
    outline_end(&lanes->outline);
}

/* True when `next` is the neighbouring layer, and does what `previous` does. */
static bool repeats(const Lanes *lanes, int parent, Stretch previous, Stretch next) {
    const Op *ops = graph_of(&lanes->outline)->ops.items;
    int a = child_holding(lanes, parent, previous.ops[0]);
    int b = child_holding(lanes, parent, next.ops[0]);
    if (a == NONE || b == NONE || previous.count != next.count || next.count == 1 ||
        model_module(model_of(lanes), a)->totals->elements !=
            model_module(model_of(lanes), b)->totals->elements)
        return false;
    size_t stem, next_stem;
    int64_t number = label_number(model_module(model_of(lanes), a)->label, &stem);
    int step = ops[next.ops[0]].backward ? -1 : 1;
    if (number == NONE ||
        label_number(model_module(model_of(lanes), b)->label, &next_stem) != number + step ||
        stem != next_stem ||
        strncmp(model_module(model_of(lanes), a)->label, model_module(model_of(lanes), b)->label,
                stem) != 0)
        return false;
    for (int i = 0; i < next.count; i++) {
        const Op *left = &ops[previous.ops[i]];
        const Op *right = &ops[next.ops[i]];
        if (!text_equal(left->type, right->type) || !text_equal(left->device, right->device))
            return false;
    }
    return true;
}

/* Folds the repeats of `first` that follow it, and returns the ops that remain. */
static Stretch add_repeats(Lanes *lanes, Stretch whole, Stretch first, int parent, int ancestor) {
    Stretch start = after(whole, first);
    Stretch last = first;
    Stretch rest = start;
    int run = 0;
    while (!lanes->options.unfolded && rest.count &&
           repeats(lanes, parent, last, leading(lanes, rest, parent))) {
        last = leading(lanes, rest, parent);
        rest = after(whole, last);
        run++;
    }
    if (run < SHORTEST_FOLD)
        return start;
    begin_group(lanes,
                (Group){.module = child_holding(lanes, parent, start.ops[0]),
                        .last_module = child_holding(lanes, parent, last.ops[0]),
                        .run = run,
                        .ancestor = ancestor},
                (Stretch){start.ops, run * first.count});
    for (int i = 0; i < run; i++) {
        Stretch member = {start.ops + i * first.count, first.count};
        add_module(lanes, member, child_holding(lanes, parent, member.ops[0]), ancestor);
    }
    outline_end(&lanes->outline);
    return rest;
}

static void add_stretch(Lanes *lanes, Stretch stretch, int parent, int ancestor) {
    for (Stretch rest = stretch; rest.count;) {
        Stretch part = leading(lanes, rest, parent);
        int child = child_holding(lanes, parent, part.ops[0]);
        if (child == NONE)
            add_op(lanes, part.ops[0], ancestor);
        else
            add_module(lanes, part, child, ancestor);
        rest = add_repeats(lanes, stretch, part, parent, ancestor);
    }
}

static void add_values(Lanes *lanes, int kind, Indices values) {
    for (int i = 0; i < values.count; i++) {
        int producer = values.items[i] == NONE
                           ? NONE
                           : graph_of(&lanes->outline)->values.items[values.items[i]].producer;
        if (values.items[i] != NONE && (producer == NONE || !lanes->options.no_backward ||
                                        !graph_of(&lanes->outline)->ops.items[producer].backward))
            outline_add(&lanes->outline, kind, values.items[i], 0);
    }
}

static void add_block(Lanes *lanes, int index, int module) {
    const Block *block = &graph_of(&lanes->outline)->blocks.items[index];
    IntVec shown = {0};
    for (int i = 0; i < block->ops.count; i++)
        if (!lanes->hidden[block->ops.items[i]])
            vec_push(&shown, block->ops.items[i]);
    add_values(lanes, NODE_INPUT, block->inputs);
    add_stretch(lanes, (Stretch){shown.items, shown.count}, module, module);
    add_values(lanes, NODE_OUTPUT, block->outputs);
    vec_free(&shown);
}

static Target target_of(Outline *outline, int node) {
    const Node *own = &outline->nodes.items[node];
    if (own->kind == NODE_GROUP) {
        const Group *group = &((Lanes *)outline)->groups.items[own->ref];
        return TARGET(MODULE, group->module);
    }
    if (own->kind == NODE_SUBGRAPH)
        return (Target){0};
    return (Target){.kind = own->kind == NODE_OP       ? TARGET_OP
                            : own->kind == NODE_WEIGHT ? TARGET_TENSOR
                                                       : TARGET_VALUE,
                    .index = own->ref};
}

void lanes_add_group_path(Text *text, const Model *model, int ancestor, const Group *group) {
    size_t stem;
    model_add_path(text, model, ancestor, group->module);
    if (group->run > 1)
        text_addf(text, "-%lld",
                  (long long)label_number(model_module(model, group->last_module)->label, &stem));
}

static void add_name(Outline *outline, int node, Text *text) {
    const Model *model = outline->subject->model;
    const Graph *graph = model->graph;
    const Node *own = &outline->nodes.items[node];
    if (own->kind == NODE_GROUP)
        lanes_add_group_path(text, model, ROOT_MODULE, &((Lanes *)outline)->groups.items[own->ref]);
    else if (own->kind == NODE_OP)
        text_add(text, op_title(graph, &graph->ops.items[own->ref]));
    else if (own->kind == NODE_WEIGHT)
        tensor_add_name(text, model_tensor(model, own->ref));
    else if (own->kind == NODE_SUBGRAPH)
        text_add(text, graph->blocks.items[own->ref].name);
    else
        text_add(text, graph->values.items[own->ref].name);
}

static void rows_changed(Outline *outline) {
    lanes_lay_out((Lanes *)outline);
    lanes_measure((Lanes *)outline);
}

static void done(Outline *outline) {
    Lanes *lanes = (Lanes *)outline;
    vec_free(&lanes->groups);
    free(lanes->hidden);
    free(lanes->rows);
}

/* Repeats stay folded, and an op's weights stay under it, until they are asked for. */
static bool opens_unasked(const Outline *outline, const Node *node) {
    if (node->kind == NODE_GROUP)
        return ((const Lanes *)outline)->groups.items[node->ref].run == 1;
    return node->kind != NODE_OP ||
           op_subgraph(&graph_of(outline)->ops.items[node->ref], 0, NULL) != NONE;
}

void lanes_open_to_depth(Outline *lanes, int levels) {
    for (Node *node = lanes->nodes.items; node && node < lanes->nodes.items + lanes->nodes.count;
         node++)
        node->open = opens_unasked(lanes, node) && node->depth < levels;
    outline_refresh(lanes);
}

static int child_count(const Node *nodes, int parent) {
    int count = 0;
    for (int at = parent + 1; at < nodes[parent].end; at = nodes[at].end)
        count++;
    return count;
}

/* Opens the largest closed row that still fits, again and again. A view that would be nearly empty
 * may run over. */
void lanes_open_to_fit(Outline *lanes, int rows) {
    Node *nodes = lanes->nodes.items;
    lanes_open_to_depth(lanes, 0);
    for (int shown = lanes->rows.count; shown < rows;) {
        int best = NONE;
        int room = shown < rows / 3 ? INT32_MAX : rows - shown;
        for (int at = 0; at < lanes->nodes.count; at = nodes[at].open ? at + 1 : nodes[at].end)
            if (!nodes[at].open && outline_has_children(lanes, at) &&
                opens_unasked(lanes, &nodes[at]) &&
                (best == NONE || nodes[at].end - at > nodes[best].end - best) &&
                child_count(nodes, at) <= room)
                best = at;
        if (best == NONE)
            break;
        nodes[best].open = true;
        shown += child_count(nodes, best);
    }
    outline_refresh(lanes);
}

Outline *lanes_new(const Subject *subject, const LanesOptions *options) {
    static const OutlineOps ops = {.line = lanes_line,
                                   .name = add_name,
                                   .keywords = target_add_keywords,
                                   .target = target_of,
                                   .head = lanes_head,
                                   .foot = lanes_foot,
                                   .rows_changed = rows_changed,
                                   .done = done};
    const Graph *graph = subject->model->graph;
    Lanes *lanes = outline_new(sizeof *lanes, &ops, subject);
    lanes->options = *options;
    lanes->hidden =
        options->plumbing ? mem_array(bool, graph->ops.count) : plumbing_find(subject->model);
    for (int i = 0; i < graph->ops.count; i++) {
        lanes->hidden_count += lanes->hidden[i];
        lanes->hidden[i] |= options->no_backward && graph->ops.items[i].backward;
    }
    add_block(lanes, MAIN_BLOCK, ROOT_MODULE);
    return &lanes->outline;
}

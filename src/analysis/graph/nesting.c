/* Makes the nodes of a folded graph from its ordered ops. It recurses once for each level of
 * modules and subgraphs. Each subgraph may start again from the top module, so the levels of
 * modules are counted through them all. */
#include "analysis/graph/folding.h"
#include "analysis/graph/homes.h"

enum {
    SHORTEST_REPEAT = 2,
    FIRST_LAYERS_SHARE = 8, /* one in so many of its ops may be its own */
    SHORTEST_RUN = 4,       /* one fewer at the top, beside modules that are folded too */
    LONGEST_BARE_LIST = 6,
    MOST_BARE_PORTS = 6,
    SHORTEST_PORT_RUN = 3,
};

/* Where nodes are being added. */
typedef struct {
    int node, module, ancestor;
    bool is_top;
} Place;

static void add_block(Folding *folding, int node, int block, int module);
static void add_contents(Folding *folding, Stretch stretch, Place place);

static int begin(Folding *folding, int parent, FoldedNode node) {
    node.parent = parent;
    vec_push(&folding->folded->nodes, node);
    return folding->folded->nodes.count - 1;
}

static void end(Folding *folding, int node) {
    folding->folded->nodes.items[node].end = folding->folded->nodes.count;
}

static FoldedNode node_for(const Folding *folding, FoldedKind kind, Stretch stretch, Place place) {
    bool recomputed = true;
    for (int i = 0; recomputed && i < stretch.count; i++)
        recomputed = folding->graph->ops.items[stretch.ops[i]].recomputed;
    return (FoldedNode){.kind = kind,
                        .recomputed = recomputed,
                        .micro_batch = folding->graph->ops.items[stretch.ops[0]].micro_batch,
                        .module = place.module,
                        .ancestor = place.ancestor,
                        .op_count = stretch.count,
                        .backward = folding->graph->ops.items[stretch.ops[0]].backward};
}

static void add_ops(Folding *folding, Stretch stretch, Place place) {
    for (int i = 0; i < stretch.count; i++) {
        const Op *op = &folding->graph->ops.items[stretch.ops[i]];
        FoldedNode own = node_for(folding, FOLDED_OP, (Stretch){stretch.ops + i, 1}, place);
        own.ref = stretch.ops[i];
        if (folding->patterns.of_op[own.ref] != NONE &&
            model_contains(folding->model, own.module, op->module))
            own.module = op->module; /* a pattern has taken it from there */
        int node = begin(folding, place.node, own);
        folding->folded->op_nodes[own.ref] = node;
        for (int k = 0; k < op->outputs.count; k++)
            if (op->outputs.items[k] != NONE)
                folding->folded->makers[op->outputs.items[k]] = node;
        for (int k = 0, block; (block = op_subgraph(op, k, NULL)) != NONE; k++) {
            FoldedNode inner = {.kind = FOLDED_SUBGRAPH, .ref = block, .count = k};
            inner.module = own.module;
            inner.ancestor = own.module;
            add_block(folding, begin(folding, node, inner), block, own.module);
        }
        end(folding, node);
    }
}

static int child_of(const Folding *folding, int parent, Stretch part) {
    return home_below(folding->model, parent, folding->homes[part.ops[0]]);
}

/* A pattern that a dependency has split is none. */
static const Match *match_of(const Folding *folding, int parent, Stretch part) {
    int pattern = folding->patterns.of_op[part.ops[0]];
    if (pattern == NONE || child_of(folding, parent, part) != NONE)
        return NULL;
    const Match *match = &folding->patterns.found.items[pattern];
    return match->op_count == part.count ? match : NULL;
}

/* True when `next` is the neighbouring layer, and does what `previous` does. With a `leeway`, that
 * may have so many ops more, and a few weights for them. */
static bool repeats(const Folding *folding, int parent, Stretch previous, Stretch next,
                    int leeway) {
    const Op *ops = folding->graph->ops.items;
    int a = child_of(folding, parent, previous);
    int b = child_of(folding, parent, next);
    int more = previous.count - next.count;
    if (a == NONE || b == NONE || more < 0 || more > leeway || next.count == 1)
        return false;
    const Module *left = model_module(folding->model, a);
    const Module *right = model_module(folding->model, b);
    size_t stem, next_stem;
    int64_t number = label_number(left->label, &stem);
    int step = ops[next.ops[0]].backward ? -1 : 1;
    int64_t heavier = left->totals->elements - right->totals->elements;
    if (heavier < 0 || heavier > (more ? right->totals->elements / 100 : 0) || number == NONE ||
        label_number(right->label, &next_stem) != number + step || stem != next_stem ||
        strncmp(left->label, right->label, stem) != 0)
        return false;
    int matched = 0;
    for (int i = 0; matched < next.count && i - matched <= more; i++) {
        const Op *one = &ops[previous.ops[i]];
        const Op *other = &ops[next.ops[matched]];
        if (text_equal(one->type, other->type) && text_equal(one->device, other->device))
            matched++;
    }
    return matched == next.count;
}

/* Some layers that follow each other and are alike. */
typedef struct {
    int count, ops; /* of each */
} Repeats;

/* Those that follow `first` and repeat it, if they are enough to fold. It may also make something
 * for them all, as T5's first layer makes the bias. */
static Repeats find_repeats(const Folding *folding, Stretch whole, Stretch first, int parent) {
    int count = 0;
    int ops = 0;
    for (Stretch last = first; first.count > 1 && stretch_after(whole, last).count; count++) {
        Stretch next = folding_leading(folding, stretch_after(whole, last), parent);
        if (!repeats(folding, parent, last, next, count ? 0 : first.count / FIRST_LAYERS_SHARE))
            break;
        last = next;
        ops = next.count;
    }
    return count < SHORTEST_REPEAT ? (Repeats){0} : (Repeats){count, ops};
}

/* A list of layers that comes to a few rows, once its repeats are folded. */
static bool is_short_list(const Folding *folding, Stretch stretch, int module) {
    if (text_is_digit(model_module(folding->model, module)->label[0]))
        return false;
    for (int rows = 0; stretch.count; rows++) {
        Stretch part = folding_leading(folding, stretch, module);
        int child = child_of(folding, module, part);
        if (child == NONE || rows >= LONGEST_BARE_LIST ||
            !text_is_digit(model_module(folding->model, child)->label[0]))
            return false;
        Repeats others = find_repeats(folding, stretch, part, module);
        if (others.count)
            rows++;
        part.count += others.count * others.ops;
        stretch = stretch_after(stretch, part);
    }
    return true;
}

/* A module gets a node unless it holds one thing only, or is just a short list of layers. */
static void add_module(Folding *folding, Stretch stretch, int module, Place place) {
    Stretch first = folding_leading(folding, stretch, module);
    int child = child_of(folding, module, first);
    bool wraps =
        first.count == stretch.count && (child != NONE || match_of(folding, module, first));
    /* A layer that is a list of its parts, as T5's is, stays one row. */
    if (wraps && child != NONE && text_is_digit(model_module(folding->model, module)->label[0]))
        wraps = !is_short_list(folding, stretch, child) ||
                folding_leading(folding, stretch, child).count == stretch.count;
    place.module = module;
    place.is_top = false;
    if (stretch.count == 1 || wraps || is_short_list(folding, stretch, module)) {
        add_contents(folding, stretch, place);
        return;
    }
    int node = begin(folding, place.node, node_for(folding, FOLDED_MODULE, stretch, place));
    add_contents(folding, stretch, (Place){node, module, module, false});
    end(folding, node);
}

/* Adds a child module and the repeats that follow it, and returns all of their ops. */
static Stretch add_child(Folding *folding, Stretch whole, Stretch first, Place place) {
    add_module(folding, first, child_of(folding, place.module, first), place);
    Repeats others = {0};
    if (!folding->folded->options.unfolded)
        others = find_repeats(folding, whole, first, place.module);
    if (!others.count)
        return first;
    Stretch all = {first.ops + first.count, others.count * others.ops};
    FoldedNode own = node_for(folding, FOLDED_REPEATS, all, place);
    own.count = others.count;
    own.module = child_of(folding, place.module, all);
    own.ref = child_of(folding, place.module, (Stretch){all.ops + all.count - 1, 1});
    place.node = begin(folding, place.node, own);
    for (int i = 0; i < others.count; i++) {
        Stretch member = {all.ops + i * others.ops, others.ops};
        add_module(folding, member, child_of(folding, place.module, member), place);
    }
    end(folding, place.node);
    return (Stretch){first.ops, first.count + all.count};
}

static void add_group(Folding *folding, FoldedKind kind, int ref, Stretch stretch, Place place) {
    FoldedNode own = node_for(folding, kind, stretch, place);
    own.ref = ref;
    int node = begin(folding, place.node, own);
    add_ops(folding, stretch, (Place){node, place.module, place.module, false});
    end(folding, node);
}

/* The leading ops of one pass that are in no child and no pattern. */
static Stretch leading_loose(const Folding *folding, Stretch stretch, int parent) {
    Stretch loose = {stretch.ops, 0};
    while (loose.count < stretch.count) {
        Stretch part = folding_leading(folding, stretch_after(stretch, loose), parent);
        if (child_of(folding, parent, part) != NONE || match_of(folding, parent, part) ||
            !folding_same_pass(folding, parent, stretch.ops[0], part.ops[0]))
            break;
        loose.count += part.count;
    }
    return loose;
}

/* Where there are no modules, the ops are all there is to see. */
static int shortest_run(const Folding *folding, Stretch stretch, Place place) {
    int shortest = INT32_MAX;
    for (Stretch rest = stretch; rest.count;) {
        Stretch part = folding_leading(folding, rest, place.module);
        if (child_of(folding, place.module, part) != NONE) {
            if (part.count > 1 && place.is_top)
                return SHORTEST_RUN - 1;
            shortest = SHORTEST_RUN;
            if (!place.is_top)
                break;
        }
        rest = stretch_after(stretch, part);
    }
    return shortest;
}

static void add_parts(Folding *folding, Stretch stretch, Place place) {
    int shortest = NONE;
    for (Stretch rest = stretch; rest.count;) {
        Stretch part = folding_leading(folding, rest, place.module);
        const Match *match = match_of(folding, place.module, part);
        if (match) {
            add_group(folding, FOLDED_PATTERN, match->pattern, part, place);
        } else if (child_of(folding, place.module, part) != NONE) {
            part = add_child(folding, stretch, part, place);
        } else {
            part = leading_loose(folding, rest, place.module);
            if (shortest == NONE && part.count >= SHORTEST_RUN - 1)
                shortest = shortest_run(folding, stretch, place);
            if (shortest != NONE && part.count >= shortest)
                add_group(folding, FOLDED_RUN, NONE, part, place);
            else
                add_ops(folding, part, place);
        }
        rest = stretch_after(stretch, part);
    }
}

static void add_contents(Folding *folding, Stretch stretch, Place place) {
    if (folding->depth > LIMIT_NESTING) {
        add_ops(folding, stretch, place);
        return;
    }
    folding->depth++;
    add_parts(folding, stretch, place);
    folding->depth--;
}

/* The micro-batches that repeat the first go in one node. */
static void add_step(Folding *folding, Stretch stretch, Place place) {
    const Op *ops = folding->graph->ops.items;
    for (Stretch rest = stretch; rest.count;) {
        int first = ops[rest.ops[0]].micro_batch;
        Stretch part = {rest.ops, 1};
        while (part.count < rest.count && !ops[rest.ops[part.count]].micro_batch == !first)
            part.count++;
        Place inner = place;
        if (first && !folding->folded->options.unfolded) {
            FoldedNode own = node_for(folding, FOLDED_MICRO_BATCHES, part, place);
            own.ref = first;
            own.count = MAX(ops[part.ops[part.count - 1]].micro_batch - first + 1, 1);
            inner.node = begin(folding, place.node, own);
        }
        add_contents(folding, part, inner);
        if (inner.node != place.node)
            end(folding, inner.node);
        rest = stretch_after(stretch, part);
    }
}

/* "past.0.key" is like "past.1.value", and "fc.weight@grad" is like "norm.bias@grad". */
static bool are_alike(const char *a, const char *b) {
    if (strchr(a, '@') || strchr(b, '@'))
        return text_equal(strchr(a, '@'), strchr(b, '@'));
    if (strchr(a, '#') && strchr(b, '#')) /* of later micro-batches */
        return true;
    size_t stem = strcspn(a, "0123456789");
    return a[stem] && strcspn(b, "0123456789") == stem && memcmp(a, b, stem) == 0;
}

/* Of the leading values, how many go on one row. */
static int count_alike(const Graph *graph, const int *values, int count) {
    int alike = 1;
    while (alike < count &&
           are_alike(graph->values.items[values[0]].name, graph->values.items[values[alike]].name))
        alike++;
    return alike < SHORTEST_PORT_RUN ? 1 : alike;
}

static void add_port_row(Folding *folding, FoldedKind kind, const int *values, int count,
                         Place place) {
    FoldedNode own = {.kind = kind == FOLDED_INPUT ? FOLDED_INPUTS : FOLDED_OUTPUTS,
                      .count = count,
                      .module = place.module,
                      .ancestor = place.module};
    int parent = count > 1 ? begin(folding, place.node, own) : place.node;
    own.kind = kind;
    own.count = 0;
    for (int i = 0; i < count; i++) {
        own.ref = values[i];
        int node = begin(folding, parent, own);
        end(folding, node);
        if (kind == FOLDED_INPUT)
            folding->folded->makers[values[i]] = node;
    }
    if (count > 1)
        end(folding, parent);
}

/* An older agent records each layer's new KV cache as an input. */
static bool is_empty_input(const Graph *graph, int index) {
    const Value *value = &graph->values.items[index];
    bool is_empty = false;
    for (int axis = 0; axis < value->type.rank; axis++)
        is_empty = is_empty || value->type.dims[axis].size == 0;
    return is_empty && graph->origin == ORIGIN_RECORDED && value->role == VALUE_INPUT;
}

/* Many inputs or outputs are folded by their names, or else all together. */
static void add_ports(Folding *folding, FoldedKind kind, Indices ports, Place place) {
    const Graph *graph = folding->graph;
    IntVec values = {0};
    for (int i = 0; i < ports.count; i++) {
        int producer = ports.items[i] == NONE ? NONE : graph->values.items[ports.items[i]].producer;
        bool is_left_out = producer != NONE && folding->folded->options.no_backward &&
                           graph->ops.items[producer].backward;
        if (ports.items[i] != NONE && !is_left_out && !is_empty_input(graph, ports.items[i]))
            vec_push(&values, ports.items[i]);
    }
    int rows = 0;
    for (int i = 0; i < values.count; rows++)
        i += count_alike(graph, values.items + i, values.count - i);
    for (int i = 0, count = 1; i < values.count; i += count) {
        if (rows > MOST_BARE_PORTS)
            count = values.count;
        else if (values.count > MOST_BARE_PORTS)
            count = count_alike(graph, values.items + i, values.count - i);
        add_port_row(folding, kind, values.items + i, count, place);
    }
    vec_free(&values);
}

/* A module that holds all of a block gets no node; a subgraph's stands for it. */
static void add_block(Folding *folding, int node, int index, int module) {
    const Block *block = &folding->graph->blocks.items[index];
    IntVec shown = {0};
    int base = NONE;
    for (int i = 0; i < block->ops.count; i++)
        if (!folding->folded->hidden[block->ops.items[i]]) {
            vec_push(&shown, block->ops.items[i]);
            base = home_of_both(folding->model, base, folding->homes[block->ops.items[i]]);
        }
    Place around = {node, module, module, true};
    add_ports(folding, FOLDED_INPUT, block->inputs, around);
    if (shown.count) {
        Stretch all = {shown.items, shown.count};
        int ancestor = home_of_both(folding->model, base, module);
        if (index != MAIN_BLOCK && shown.count > 1 && ancestor == module) {
            ancestor = base;
            folding->folded->nodes.items[node].module = base;
        }
        folding_order(folding, all, base);
        add_step(folding, all, (Place){node, base, ancestor, true});
    }
    add_ports(folding, FOLDED_OUTPUT, block->outputs, around);
    folding->folded->nodes.items[node].op_count = shown.count;
    end(folding, node);
    vec_free(&shown);
}

void folding_nest(Folding *folding) {
    int root = begin(folding, NONE, (FoldedNode){.kind = FOLDED_ROOT, .ref = MAIN_BLOCK});
    add_block(folding, root, MAIN_BLOCK, ROOT_MODULE);
}

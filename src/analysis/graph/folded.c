#include "analysis/graph/folding.h"
#include "analysis/graph/homes.h"
#include "base/indices.h"

enum { MOST_LISTED_TYPES = 3 };

static bool is_left_out(const Folded *folded, const Op *op) {
    return folded->options.no_backward && op->backward;
}

static void hide(Folding *folding) {
    const Graph *graph = folding->graph;
    Folded *folded = folding->folded;
    for (int i = 0; i < graph->ops.count; i++) {
        bool is_plumbing = !folded->options.plumbing && folding->plumbing.kinds[i] != PLUMBING_NOT;
        if (is_plumbing)
            folded->plumbing_count++;
        folded->hidden[i] = is_plumbing || is_left_out(folded, &graph->ops.items[i]);
    }
    for (int i = 0; i < graph->values.count; i++)
        folded->sources[i] = folded->options.plumbing ? i : folding->plumbing.sources[i];
}

/* The innermost node around a neighbour's that a hidden op may count in: one of its module and
 * pass. A pattern or a run takes only what lies between two of its own ops. */
static int node_around(const Folding *folding, int op, int neighbour, int other) {
    const Folded *folded = folding->folded;
    for (int at = neighbour; at != NONE; at = folded_node(folded, at)->parent) {
        const FoldedNode *node = folded_node(folded, at);
        if (node->kind == FOLDED_ROOT || node->kind == FOLDED_SUBGRAPH)
            return at;
        if (node->backward != folding->graph->ops.items[op].backward)
            continue;
        bool is_inside = model_contains(folding->model, node->module, folding->homes[op]);
        bool names_module = node->kind == FOLDED_MODULE || node->module != node->ancestor;
        bool is_between = node->kind != FOLDED_OP && folded_contains(folded, at, other);
        if (node->kind != FOLDED_REPEATS && is_inside && (names_module || is_between))
            return at;
    }
    return NONE;
}

static int depth_of(const Folding *folding, int node) {
    return node == NONE
               ? NONE
               : model_module(folding->model, folded_node(folding->folded, node)->module)->depth;
}

/* By hidden op, the node of a shown one that it leads to. */
static int node_after(const Folding *folding, const int *afters, const Op *op) {
    const Graph *graph = folding->graph;
    for (int i = 0; i < op->outputs.count; i++) {
        if (op->outputs.items[i] == NONE)
            continue;
        const Value *value = &graph->values.items[op->outputs.items[i]];
        for (int k = 0; k < value->consumer_count; k++) {
            int user = value->consumers[k];
            int node =
                folding->folded->hidden[user] ? afters[user] : folding->folded->op_nodes[user];
            if (node != NONE && graph->ops.items[user].block == op->block)
                return node;
        }
    }
    return NONE;
}

static void place_plumbing(Folding *folding, int block_node, int *afters) {
    Folded *folded = folding->folded;
    const Indices *ops = &folding->graph->blocks.items[folded_node(folded, block_node)->ref].ops;
    for (int i = ops->count - 1; i >= 0; i--) {
        int index = ops->items[i];
        if (!folded->hidden[index] || is_left_out(folded, &folding->graph->ops.items[index]))
            continue;
        const Op *op = &folding->graph->ops.items[index];
        int before = op->inputs.count ? folded_maker(folded, op->inputs.items[0]) : NONE;
        if (!folded_contains(folded, block_node, before))
            before = NONE;
        afters[index] = node_after(folding, afters, op);
        int early = node_around(folding, index, before, afters[index]);
        int late = node_around(folding, index, afters[index], before);
        int best = depth_of(folding, early) >= depth_of(folding, late) ? early : late;
        folded->op_nodes[index] = best == NONE ? block_node : best;
    }
}

static void place_all_plumbing(Folding *folding) {
    const Folded *folded = folding->folded;
    int *afters = mem_nones(folding->graph->ops.count);
    for (int node = 0; node < folded->nodes.count; node++)
        if (node == 0 || folded_node(folded, node)->kind == FOLDED_SUBGRAPH)
            place_plumbing(folding, node, afters);
    free(afters);
}

Folded *folded_new(const Model *model, const FoldOptions *options) {
    const Graph *graph = model->graph;
    Folded *folded = mem_new(Folded);
    *folded = (Folded){.model = model,
                       .options = *options,
                       .hidden = mem_array(bool, graph->ops.count),
                       .op_nodes = mem_nones(graph->ops.count),
                       .sources = mem_array(int, graph->values.count),
                       .makers = mem_nones(graph->values.count)};
    Folding folding = {.model = model,
                       .graph = graph,
                       .folded = folded,
                       .plumbing = plumbing_find(model),
                       .homes = homes_find(model)};
    if (options->kept)
        plumbing_keep(model, &folding.plumbing, options->kept);
    folding.patterns = patterns_find(model, &folding.plumbing, folding.homes, options->plumbing);
    hide(&folding);
    folding_nest(&folding);
    if (folded->plumbing_count)
        place_all_plumbing(&folding);
    folding_free_order(&folding);
    patterns_free(&folding.patterns);
    plumbing_free(&folding.plumbing);
    free(folding.homes);
    return folded;
}

void folded_free(Folded *folded) {
    if (!folded)
        return;
    vec_free(&folded->nodes);
    free(folded->hidden);
    free(folded->op_nodes);
    free(folded->sources);
    free(folded->makers);
    free(folded);
}

Indices folded_uses(const Folded *folded, int node) {
    FoldedNode *own = &folded->nodes.items[node];
    if (own->kind == FOLDED_OP)
        return folded->model->graph->ops.items[own->ref].inputs;
    return (Indices){&own->ref, own->kind == FOLDED_OUTPUT ? 1 : 0};
}

/* The one view of the value that counts in the node, or NONE. */
static int sole_view(const Folded *folded, int node, int index) {
    const Graph *graph = folded->model->graph;
    const Value *value = &graph->values.items[index];
    int view = NONE;
    for (int i = 0; i < value->consumer_count; i++) {
        int user = value->consumers[i];
        const Op *op = &graph->ops.items[user];
        if (!folded->hidden[user] || !folded_contains(folded, node, folded->op_nodes[user]) ||
            !op_hands_on(op) || op->inputs.items[0] != index)
            continue;
        if (view != NONE)
            return NONE;
        view = op->outputs.items[0];
    }
    return view;
}

int folded_leaving(const Folded *folded, int node, int value) {
    enum { MOST_VIEWS = 16 };
    for (int hops = 0, view; hops < MOST_VIEWS && (view = sole_view(folded, node, value)) != NONE;
         hops++)
        value = view;
    return value;
}

Cost *folded_costs(const Folded *folded, const Costs *costs) {
    Cost *sums = mem_array(Cost, folded->nodes.count);
    for (int op = 0; op < folded->model->graph->ops.count; op++)
        if (folded->op_nodes[op] != NONE)
            cost_add(&sums[folded->op_nodes[op]], &costs->ops[op]);
    /* The cost of an op includes that of its subgraphs. */
    for (int node = folded->nodes.count - 1; node > 0; node--)
        if (folded_node(folded, node)->kind != FOLDED_SUBGRAPH)
            cost_add(&sums[folded_node(folded, node)->parent], &sums[node]);
    return sums;
}

void folded_add_path(Text *text, const Folded *folded, int ancestor, int node) {
    const FoldedNode *own = folded_node(folded, node);
    size_t stem;
    model_add_path(text, folded->model, ancestor, own->module);
    if (own->kind == FOLDED_REPEATS)
        text_addf(text, "-%lld",
                  (long long)label_number(model_module(folded->model, own->ref)->label, &stem));
}

/* The first few types, each once. */
static void add_types(Text *text, const Folded *folded, int node) {
    const Op *ops = folded->model->graph->ops.items;
    const char *listed[MOST_LISTED_TYPES + 1] = {0};
    int count = 0;
    for (int at = node + 1; at < folded_node(folded, node)->end;
         at = folded_node(folded, at)->end) {
        const Op *op = &ops[folded_node(folded, at)->ref];
        if (text_index(op->type, listed) != NONE)
            continue;
        if (count == MOST_LISTED_TYPES) {
            text_add(text, " …");
            return;
        }
        size_t length;
        const char *type = op_plain_type(op, &length);
        text_addf(text, "%s%.*s", count ? ", " : "", (int)length, type);
        listed[count++] = op->type;
    }
}

/* What the names have in common: "past.*" or "*@grad". Else the first of them. */
static void add_port_names(Text *text, const Folded *folded, int node) {
    const Value *values = folded->model->graph->values.items;
    const char *first = values[folded_node(folded, node + 1)->ref].name;
    const char *suffix = strchr(first, '@');
    size_t stem = strcspn(first, "0123456789");
    for (int at = node + 2; at < folded_node(folded, node)->end; at++) {
        const char *name = values[folded_node(folded, at)->ref].name;
        if (strncmp(name, first, stem) != 0)
            stem = 0;
        if (!text_equal(strchr(name, '@'), suffix))
            suffix = NULL;
    }
    if (suffix)
        text_addf(text, "*%s", suffix);
    else if (stem)
        text_addf(text, "%.*s*", (int)stem, first);
    else
        text_addf(text, "%s …", first);
}

/* No tensor gives it a module, since it takes the weight of another. */
static bool is_tied_head(const Model *model, const Op *op) {
    const Graph *graph = model->graph;
    if (graph->origin != ORIGIN_ARCHITECTURE || !text_equal(op->type, "Gemm") ||
        op->inputs.count < 2 || op->inputs.items[1] == NONE)
        return false;
    int weight = graph->values.items[op->inputs.items[1]].tensor;
    return weight != NONE && model_tensor(model, weight)->module != op->module;
}

void folded_add_title(Text *text, const Folded *folded, int node) {
    const FoldedNode *own = folded_node(folded, node);
    const Model *model = folded->model;
    if (own->kind == FOLDED_OP && is_tied_head(model, &model->graph->ops.items[own->ref]))
        text_add(text, "lm_head, tied");
    else if (own->kind == FOLDED_PATTERN)
        text_add(text, pattern_name(own->ref));
    else if (own->kind == FOLDED_RUN)
        add_types(text, folded, node);
    else if (own->kind == FOLDED_INPUTS || own->kind == FOLDED_OUTPUTS)
        add_port_names(text, folded, node);
    else if (own->kind == FOLDED_MICRO_BATCHES && own->count == 1)
        text_addf(text, "micro-batch %d", own->ref);
    else if (own->kind == FOLDED_MICRO_BATCHES)
        text_addf(text, "micro-batches %d-%d", own->ref, own->ref + own->count - 1);
}

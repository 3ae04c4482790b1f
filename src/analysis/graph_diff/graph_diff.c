#include "analysis/graph_diff/graph_diff.h"

#include "analysis/graph_diff/identical.h"
#include "analysis/graph_diff/pairing.h"

const char *const edit_kind_names[] = {"removed", "added", "changed"};
const char *const aspect_names[] = {"type", "attribute", "input", "shape"};

static void empty(GraphDiff *diff) {
    vec_free(&diff->edits);
    vec_free(&diff->pairs);
    arena_free(&diff->arena);
}

/* What one pairing leaves different. */
typedef struct {
    GraphDiff found;
    const int *partners;
    int64_t cost;
} Attempt;

/* An op of another type counts a little more, so that ops are not paired at any price. */
static int64_t cost_of(const GraphDiff *found) {
    int64_t cost = 0;
    for (int i = 0; i < found->edits.count; i++) {
        const Edit *edit = &found->edits.items[i];
        bool is_retyped = edit->alteration_count && edit->alterations[0].aspect == ASPECT_TYPE;
        cost += 2 + 2 * (int64_t)edit->inner_ops + (is_retyped ? 1 : 0);
    }
    return cost;
}

/* Only then can like layers be mistaken for each other. */
static bool weights_come_or_go(const GraphDiff *found) {
    for (int i = 0; i < found->edits.count; i++) {
        const EditPlace *place = edit_place(&found->edits.items[i]);
        if (found->edits.items[i].kind == EDIT_CHANGED || place->op == NONE)
            continue;
        const Graph *graph = place->view->graph;
        Indices inputs = graph->ops.items[place->op].inputs;
        for (int k = 0; k < inputs.count; k++)
            if (inputs.items[k] != NONE && graph->values.items[inputs.items[k]].tensor != NONE)
                return true;
    }
    return false;
}

static bool is_worth_trying(Clue clue, const GraphDiff *found) {
    if (clue == CLUE_WEIGHTS)
        return weights_come_or_go(found);
    return clue != CLUE_STRUCTURE_AGAIN || found->edits.count > 1;
}

/* Structure goes first. A pairing from another clue replaces it only if that is no worse. */
static Attempt find_best(Flow *flows) {
    Attempt best = {.cost = INT64_MAX};
    Error ignored;
    for (Clue clue = 0; clue < CLUES && best.cost && progress_check(&ignored); clue++) {
        Pairing pairing;
        if (!is_worth_trying(clue, &best.found) || !pairing_make(&pairing, flows, clue))
            continue;
        Attempt attempt = {0};
        attempt.partners = pairing_list_edits(&pairing, &attempt.found);
        attempt.cost = cost_of(&attempt.found);
        pairing_free(&pairing);
        empty(attempt.cost <= best.cost ? &best.found : &attempt.found);
        if (attempt.cost <= best.cost)
            best = attempt;
    }
    return best;
}

static EditPlace place_of_whole(const Model *view, const char *name, const char *type) {
    return (EditPlace){view, NONE, NONE, ROOT_MODULE, name, type};
}

static void compare_opset(GraphDiff *diff, const GraphPair *pair, const char *domain, int64_t from,
                          int64_t to) {
    if (from == to || !from || !to)
        return;
    Alteration *alteration = arena_new(&diff->arena, Alteration);
    *alteration = (Alteration){ASPECT_ATTRIBUTE, "version",
                               arena_printf(&diff->arena, "%lld", (long long)from),
                               arena_printf(&diff->arena, "%lld", (long long)to)};
    vec_push(&diff->edits, {EDIT_CHANGED, place_of_whole(pair->first, domain, "opset"),
                            place_of_whole(pair->second, domain, "opset"), alteration, 1, 0});
}

static const Meta *opsets_of(const Model *view) {
    for (int i = 0; i < view->parts.count; i++)
        if (view->parts.items[i]->graph == view->graph)
            return meta_find(view->parts.items[i]->metadata, "opsets");
    return NULL;
}

/* A domain that only one side imports shows in the ops that use it, if there are any. */
static void compare_opsets(GraphDiff *diff, const GraphPair *pair) {
    enum { MOST_DOMAINS = 100 };
    const char *own = "ai.onnx";
    compare_opset(diff, pair, own, pair->first->graph->blocks.items[MAIN_BLOCK].opset,
                  pair->second->graph->blocks.items[MAIN_BLOCK].opset);
    const Meta *first = opsets_of(pair->first);
    const Meta *domain = first ? first->first : NULL;
    for (int i = 0; domain && i < MOST_DOMAINS; i++, domain = domain->next)
        if (domain->key && !text_equal(domain->key, own))
            compare_opset(diff, pair, domain->key, meta_int(first, domain->key, 0),
                          meta_int(opsets_of(pair->second), domain->key, 0));
}

static void free_arena(void *arena) {
    arena_free(arena);
}

static Attempt pair_in_order(const Graph *graph) {
    Attempt attempt = {0};
    int *partners = arena_array(&attempt.found.arena, int, graph->values.count);
    for (int i = 0; i < graph->values.count; i++)
        partners[i] = value_is_fixed(graph, i) ? NONE : i;
    attempt.partners = partners;
    for (int i = 0; i < graph->ops.count; i++)
        if (!op_is_constant(&graph->ops.items[i]))
            attempt.found.same_ops++;
    return attempt;
}

static Attempt pair_by_structure(const Model *first, const Model *second) {
    Flow flows[BOTH];
    flow_build(&flows[FIRST], first);
    flow_build(&flows[SECOND], second);
    Attempt best = find_best(flows);
    flow_free(&flows[FIRST]);
    flow_free(&flows[SECOND]);
    return best;
}

static void compare_graphs(GraphDiff *diff, const Model *first, const Model *second) {
    Attempt best = graphs_are_identical(first, second) ? pair_in_order(first->graph)
                                                       : pair_by_structure(first, second);
    GraphPair pair = {first, second, best.partners, diff->edits.count, 0};
    compare_opsets(diff, &pair);
    for (int i = 0; i < best.found.edits.count; i++)
        vec_push(&diff->edits, best.found.edits.items[i]);
    pair.end_edit = diff->edits.count;
    vec_push(&diff->pairs, pair);
    diff->same_ops += best.found.same_ops;
    diff->unread += best.found.unread;
    vec_free(&best.found.edits);
    arena_defer(&diff->arena, free_arena,
                arena_copy(&diff->arena, &best.found.arena, 1, sizeof(Arena)));
}

static int graph_count(const Model *model) {
    int count = 0;
    for (int i = 0; i < model->parts.count; i++)
        if (model->parts.items[i]->graph)
            count++;
    return count;
}

static const ModelPart *like_part(const Model *model, const ModelPart *other) {
    for (int i = 0; i < model->parts.count; i++)
        if (model->parts.items[i]->graph &&
            text_equal(model->parts.items[i]->prefix, other->prefix))
            return model->parts.items[i];
    return NULL;
}

static void add_lone_graph(GraphDiff *diff, const ModelPart *part, EditKind kind) {
    size_t length = strlen(part->prefix);
    const char *name = arena_substring(&diff->arena, part->prefix, length ? length - 1 : 0);
    Edit edit = {.kind = kind, .inner_ops = part->graph->ops.count};
    *(kind == EDIT_REMOVED ? &edit.first : &edit.second) =
        place_of_whole(part->view, name, "graph");
    vec_push(&diff->edits, edit);
}

static void compare_parts(GraphDiff *diff, const Model *first, const Model *second) {
    for (int i = 0; i < first->parts.count; i++) {
        const ModelPart *part = first->parts.items[i];
        const ModelPart *other = part->graph ? like_part(second, part) : NULL;
        if (other)
            compare_graphs(diff, part->view, other->view);
        else if (part->graph)
            add_lone_graph(diff, part, EDIT_REMOVED);
    }
    for (int i = 0; i < second->parts.count; i++)
        if (second->parts.items[i]->graph && !like_part(first, second->parts.items[i]))
            add_lone_graph(diff, second->parts.items[i], EDIT_ADDED);
}

GraphDiff *graph_diff_new(const Model *first, const Model *second, Progress *progress,
                          Error *error) {
    GraphDiff *diff = mem_new(GraphDiff);
    Progress *outer = progress_adopt(progress);
    if (graph_count(first) > 1 || graph_count(second) > 1)
        compare_parts(diff, first, second);
    else
        compare_graphs(diff, first, second);
    bool is_wanted = progress_check(error);
    progress_adopt(outer);
    if (!is_wanted) {
        graph_diff_free(diff);
        return NULL;
    }
    for (int i = 0; i < diff->edits.count; i++)
        diff->counts[diff->edits.items[i].kind]++;
    return diff;
}

void graph_diff_free(GraphDiff *diff) {
    if (diff)
        empty(diff);
    free(diff);
}

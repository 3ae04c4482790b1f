#include "analysis/graph/edges.h"

typedef struct {
    FoldedEdge edge;
    int level;
} Found;

struct FoldedEdges {
    FoldedEdge *items;
    int *first; /* by node, and one more */
};

typedef struct {
    const Folded *folded;
    VEC(Found) found;
    int *last_users; /* by value: the latest node that an edge has led it to, or 0 */
} Finder;

static int parent_of(const Finder *finder, int node) {
    return folded_node(finder->folded, node)->parent;
}

/* Uses come in the order of the nodes, so a node has this edge already if it holds the last user.
 */
static void add_use(Finder *finder, int user, int used) {
    const Folded *folded = finder->folded;
    int maker = folded_maker(folded, used);
    if (maker == NONE || folded_contains(folded, maker, user) ||
        folded_contains(folded, user, maker))
        return;
    int value = folded->sources[used];
    int last = finder->last_users[value];
    finder->last_users[value] = user;
    int to = user;
    for (; !folded_contains(folded, parent_of(finder, to), maker); to = parent_of(finder, to)) {
        if (folded_contains(folded, to, last))
            return;
        vec_push(&finder->found, {{NONE, to, value, used}, parent_of(finder, to)});
    }
    if (folded_contains(folded, to, last))
        return;
    int level = parent_of(finder, to);
    int from = maker;
    for (; parent_of(finder, from) != level; from = parent_of(finder, from))
        if (!last || folded_contains(folded, parent_of(finder, from), last))
            vec_push(&finder->found, {{from, NONE, value, used}, parent_of(finder, from)});
    vec_push(&finder->found, {{from, to, value, used}, level});
}

FoldedEdges *folded_edges_new(const Folded *folded) {
    Finder finder = {.folded = folded,
                     .last_users = mem_array(int, folded->model->graph->values.count)};
    for (int node = 0; node < folded->nodes.count; node++) {
        Indices uses = folded_uses(folded, node);
        for (int i = 0; i < uses.count; i++)
            add_use(&finder, node, uses.items[i]);
    }
    FoldedEdges *edges = mem_new(FoldedEdges);
    edges->items = mem_array(FoldedEdge, finder.found.count);
    edges->first = mem_array(int, folded->nodes.count + 1);
    for (int i = 0; i < finder.found.count; i++)
        edges->first[finder.found.items[i].level]++;
    for (int node = 1; node <= folded->nodes.count; node++)
        edges->first[node] += edges->first[node - 1];
    for (int i = finder.found.count - 1; i >= 0; i--)
        edges->items[--edges->first[finder.found.items[i].level]] = finder.found.items[i].edge;
    vec_free(&finder.found);
    free(finder.last_users);
    return edges;
}

void folded_edges_free(FoldedEdges *edges) {
    if (!edges)
        return;
    free(edges->items);
    free(edges->first);
    free(edges);
}

FoldedLevel folded_level(const FoldedEdges *edges, int node) {
    return (FoldedLevel){edges->items + edges->first[node],
                         edges->first[node + 1] - edges->first[node]};
}

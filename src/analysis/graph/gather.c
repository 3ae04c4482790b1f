/* Takes each group as one node, and finds the strongly connected components of that graph by
 * Tarjan's method, which yields each after those that it needs. Most are a single group. */
#include "analysis/graph/gather.h"
#include "base/indices.h"

Grouped grouped_new(int count) {
    return (Grouped){.groups = mem_array(int, count), .first_need = mem_array(int, count + 1)};
}

void grouped_add(Grouped *graph, int group) {
    graph->first_need[graph->count] = graph->needs.count;
    graph->groups[graph->count++] = group;
    graph->group_count = MAX(graph->group_count, group + 1);
}

void grouped_end(Grouped *graph) {
    graph->first_need[graph->count] = graph->needs.count;
}

void grouped_free(Grouped *graph) {
    free(graph->groups);
    free(graph->first_need);
    vec_free(&graph->needs);
}

typedef struct {
    int first, last; /* of its nodes */
    int node, need;  /* how far the search has come through them */
    int number, low; /* 0 until it is visited */
    int renumbered;  /* within its component */
    bool placed, busy;
} Group;

typedef struct {
    const Grouped *graph;
    Group *groups;
    int *next;       /* by node: in its group */
    int *renumbered; /* by node: within its component, or NONE if that is not the one in hand */
    IntVec path, waiting;
    int visited;
    int *order, placed;
} Search;

static int by_number(const void *a, const void *b) {
    return COMPARE(*(const int *)a, *(const int *)b);
}

static void reorder_tangle(Search *search, int *nodes, int count) {
    const Grouped *graph = search->graph;
    Grouped tangle = grouped_new(count);
    qsort(nodes, count, sizeof *nodes, by_number);
    for (int i = 0; i < count; i++) {
        search->renumbered[nodes[i]] = i;
        grouped_add(&tangle, search->groups[graph->groups[nodes[i]]].renumbered);
        for (int k = graph->first_need[nodes[i]]; k < graph->first_need[nodes[i] + 1]; k++)
            if (search->renumbered[graph->needs.items[k]] != NONE)
                vec_push(&tangle.needs, search->renumbered[graph->needs.items[k]]);
    }
    grouped_end(&tangle);
    int *order = mem_array(int, count);
    untangle(&tangle, order);
    for (int i = 0; i < count; i++) {
        order[i] = nodes[order[i]];
        search->renumbered[order[i]] = NONE;
    }
    memcpy(nodes, order, count * sizeof *nodes);
    free(order);
    grouped_free(&tangle);
}

static void place_component(Search *search, int root) {
    int start = search->placed;
    int members = 0;
    for (int index = NONE; index != root;) {
        index = search->waiting.items[--search->waiting.count];
        Group *group = &search->groups[index];
        group->placed = true;
        group->renumbered = members++;
        for (int node = group->first; node != NONE; node = search->next[node])
            search->order[search->placed++] = node;
    }
    if (members > 1)
        reorder_tangle(search, search->order + start, search->placed - start);
}

static void enter(Search *search, int index) {
    Group *group = &search->groups[index];
    group->number = ++search->visited;
    group->low = group->number;
    group->node = group->first;
    group->need = search->graph->first_need[group->first];
    vec_push(&search->path, index);
    vec_push(&search->waiting, index);
}

/* The next group that this one needs, or NONE. */
static int next_needed(const Search *search, Group *group) {
    const Grouped *graph = search->graph;
    while (group->need == graph->first_need[group->node + 1]) {
        if (group->node == group->last)
            return NONE;
        group->node = search->next[group->node];
        group->need = graph->first_need[group->node];
    }
    return graph->groups[graph->needs.items[group->need++]];
}

static void place_with_needs(Search *search, int root) {
    if (!search->groups[root].number)
        enter(search, root);
    while (search->path.count) {
        int index = *vec_last(&search->path);
        Group *group = &search->groups[index];
        int needed = next_needed(search, group);
        if (needed == NONE) {
            search->path.count--;
            if (group->low == group->number) {
                place_component(search, index);
            } else {
                Group *before = &search->groups[*vec_last(&search->path)];
                before->low = MIN(before->low, group->low);
            }
        } else if (!search->groups[needed].number) {
            enter(search, needed);
        } else if (!search->groups[needed].placed) {
            group->low = MIN(group->low, search->groups[needed].number);
        }
    }
}

void gather(const Grouped *graph, const bool *idle, int *order) {
    Search search = {.graph = graph,
                     .groups = mem_array(Group, graph->group_count),
                     .next = mem_array(int, graph->count),
                     .renumbered = mem_nones(graph->count)};
    search.order = order;
    for (int i = 0; i < graph->group_count; i++)
        search.groups[i].first = NONE;
    for (int node = graph->count - 1; node >= 0; node--) {
        Group *group = &search.groups[graph->groups[node]];
        search.next[node] = group->first;
        group->first = node;
        group->last = MAX(group->last, node);
        group->busy |= !idle[node];
    }
    for (int node = 0; node < graph->count; node++) {
        const Group *group = &search.groups[graph->groups[node]];
        if (node == group->last && group->busy)
            place_with_needs(&search, graph->groups[node]);
    }
    for (int node = 0; node < graph->count; node++)
        place_with_needs(&search, graph->groups[node]);
    free(search.groups);
    free(search.next);
    free(search.renumbered);
    vec_free(&search.path);
    vec_free(&search.waiting);
}

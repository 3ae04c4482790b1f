/* Vertices that are unlike all others on both sides are paired first. Each pair then proposes its
 * neighbours, and the likeliest proposal is always taken next. So pairs spread through what is the
 * same, and reach an edit last, from all sides. Each pair proposes a bounded number. */
#include "analysis/graph_diff/keys.h"
#include "analysis/graph_diff/likeness.h"
#include "base/indices.h"

enum { NEIGHBOURS = 12, SURROUNDINGS = 12, SWEEPS = 6, RIVALLED = -10 };

typedef struct {
    int first, second, lead;
} Proposal;

typedef struct {
    Pairing *pairing;
    VEC(Proposal) queues[LIKENESSES];
    int best; /* no queue above it has any */
    int pair_count;
} Matcher;

/* Some single vertices of one side, nearest first. */
typedef struct {
    int items[NEIGHBOURS + SURROUNDINGS];
    int count;
    int nearest; /* how many of them are one arc away */
} Nearby;

typedef enum { UPSTREAM, DOWNSTREAM } Direction;

static bool is_single(const Matcher *matcher, int side, int vertex) {
    return matcher->pairing->partners[side][vertex] == NONE;
}

static const Vertex *vertex_at(const Matcher *matcher, int side, int vertex) {
    return flow_vertex(&matcher->pairing->flows[side], vertex);
}

static void enqueue(Matcher *matcher, Proposal proposal, int score) {
    if (score == NONE)
        return;
    vec_push(&matcher->queues[score], proposal);
    matcher->best = MAX(matcher->best, score);
}

static void propose(Matcher *matcher, int first, int second, int lead) {
    if (is_single(matcher, FIRST, first) && is_single(matcher, SECOND, second))
        enqueue(matcher, (Proposal){first, second, lead},
                likeness(matcher->pairing, first, second, lead));
}

static void gather(const Matcher *matcher, int side, int vertex, Direction direction, int most,
                   Nearby *nearby) {
    const Flow *flow = &matcher->pairing->flows[side];
    const Vertex *own = flow_vertex(flow, vertex);
    int arcs = direction == UPSTREAM ? own->in_count : own->out_count;
    for (int i = 0; i < MIN(arcs, 4 * NEIGHBOURS) && nearby->count < most; i++) {
        int next = direction == UPSTREAM ? flow_in(flow, own, i)->from : flow_out(flow, own, i)->to;
        bool is_new = is_single(matcher, side, next);
        for (int k = 0; is_new && k < nearby->count; k++)
            is_new = nearby->items[k] != next;
        if (is_new)
            nearby->items[nearby->count++] = next;
    }
}

static void gather_further(const Matcher *matcher, int side, Direction direction, Nearby *nearby) {
    for (int i = 0; i < nearby->count; i++)
        gather(matcher, side, nearby->items[i], direction, nearby->nearest + SURROUNDINGS, nearby);
}

/* Looks past ops that one side may have gained, for those that are still there. */
static void propose_further(Matcher *matcher, Direction direction, Nearby *nearby) {
    gather_further(matcher, FIRST, direction, &nearby[FIRST]);
    gather_further(matcher, SECOND, direction, &nearby[SECOND]);
    for (int i = 0; i < nearby[FIRST].count; i++) {
        int first = nearby[FIRST].items[i];
        Proposal best = {0};
        int best_score = NONE;
        for (int k = 0; k < nearby[SECOND].count; k++) {
            int second = nearby[SECOND].items[k];
            if (vertex_at(matcher, FIRST, first)->kind != vertex_at(matcher, SECOND, second)->kind)
                continue;
            int lead = i < nearby[FIRST].nearest || k < nearby[SECOND].nearest ? 2 : 1;
            int score = likeness(matcher->pairing, first, second, lead);
            if (score > best_score) {
                best = (Proposal){first, second, lead};
                best_score = score;
            }
        }
        enqueue(matcher, best, best_score);
    }
}

/* A proposal that does not beat its rivals waits until all that is clear has been paired. */
static void propose_each_with_each(Matcher *matcher, const Nearby *nearby) {
    int scores[NEIGHBOURS][NEIGHBOURS];
    int rows = nearby[FIRST].count;
    int columns = nearby[SECOND].count;
    for (int i = 0; i < rows; i++)
        for (int k = 0; k < columns; k++)
            scores[i][k] =
                likeness(matcher->pairing, nearby[FIRST].items[i], nearby[SECOND].items[k], 0);
    for (int i = 0; i < rows; i++)
        for (int k = 0; k < columns; k++) {
            int rival = NONE;
            for (int row = 0; row < rows; row++)
                rival = row == i ? rival : MAX(rival, scores[row][k]);
            for (int column = 0; column < columns; column++)
                rival = column == k ? rival : MAX(rival, scores[i][column]);
            int lead = scores[i][k] / TIES > rival / TIES ? 0 : RIVALLED;
            if (scores[i][k] != NONE)
                enqueue(matcher, (Proposal){nearby[FIRST].items[i], nearby[SECOND].items[k], lead},
                        MAX(scores[i][k] + lead * TIES, 0));
        }
}

static void propose_around(Matcher *matcher, int first, int second, Direction direction) {
    Nearby nearby[BOTH];
    for (int side = FIRST; side < BOTH; side++) {
        nearby[side].count = 0;
        gather(matcher, side, side == FIRST ? first : second, direction, NEIGHBOURS, &nearby[side]);
        nearby[side].nearest = nearby[side].count;
    }
    propose_each_with_each(matcher, nearby);
    const Vertex *a = vertex_at(matcher, FIRST, first);
    const Vertex *b = vertex_at(matcher, SECOND, second);
    bool goes_on_alike =
        direction == UPSTREAM ? a->above[1] == b->above[1] : a->below[1] == b->below[1];
    if (!goes_on_alike && nearby[FIRST].count && nearby[SECOND].count)
        propose_further(matcher, direction, nearby);
}

/* The inputs of a wide op are too many to try each with each. */
static void propose_by_port(Matcher *matcher, int first, int second) {
    const Flow *flows = matcher->pairing->flows;
    const Vertex *a = vertex_at(matcher, FIRST, first);
    const Vertex *b = vertex_at(matcher, SECOND, second);
    int common = MIN(a->in_count, b->in_count);
    for (int i = 0; common > NEIGHBOURS && i < common; i++) {
        propose(matcher, flow_in(&flows[FIRST], a, i)->from, flow_in(&flows[SECOND], b, i)->from,
                0);
        if (a->in_count != b->in_count)
            propose(matcher, flow_in(&flows[FIRST], a, a->in_count - 1 - i)->from,
                    flow_in(&flows[SECOND], b, b->in_count - 1 - i)->from, 0);
    }
}

static void propose_neighbours(Matcher *matcher, int first, int second) {
    propose_around(matcher, first, second, UPSTREAM);
    propose_around(matcher, first, second, DOWNSTREAM);
    propose_by_port(matcher, first, second);
}

static void join(Matcher *matcher, int first, int second) {
    matcher->pairing->partners[FIRST][first] = second;
    matcher->pairing->partners[SECOND][second] = first;
    matcher->pair_count++;
}

/* A proposal that later pairs have spoken against waits for its new turn. */
static void spread(Matcher *matcher) {
    while (matcher->best >= 0) {
        if (!matcher->queues[matcher->best].count) {
            matcher->best--;
            continue;
        }
        Proposal proposal = *vec_last(&matcher->queues[matcher->best]);
        matcher->queues[matcher->best].count--;
        if (!is_single(matcher, FIRST, proposal.first) ||
            !is_single(matcher, SECOND, proposal.second))
            continue;
        int score = likeness(matcher->pairing, proposal.first, proposal.second, proposal.lead);
        if (score < matcher->best) {
            enqueue(matcher, proposal, score);
            continue;
        }
        join(matcher, proposal.first, proposal.second);
        propose_neighbours(matcher, proposal.first, proposal.second);
    }
}

/* The single vertices that share a key. Those of a side are chained, in execution order. */
typedef struct {
    uint64_t key;
    int heads[BOTH], counts[BOTH];
} Class;

typedef struct {
    VEC(Class) list;
    int *next[BOTH];
} Classes;

static Classes classify(const Matcher *matcher, Key key) {
    Classes classes = {0};
    HashIndex index = {0};
    vec_reserve(&classes.list, 1);
    hash_index_reserve(&index, matcher->pairing->flows[FIRST].vertices.count - matcher->pair_count);
    for (int side = FIRST; side < BOTH; side++) {
        const Flow *flow = &matcher->pairing->flows[side];
        classes.next[side] = mem_array(int, flow->vertices.count);
        for (int i = flow->vertices.count - 1; i >= 0; i--) {
            uint64_t own = is_single(matcher, side, i) ? key_of(key, matcher->pairing, side, i) : 0;
            if (!own)
                continue;
            uint64_t hash = hash_int(hash_seed(), own);
            HashSearch search = hash_search(hash);
            int at = hash_index_next(&index, &search);
            while (at != NONE && classes.list.items[at].key != own)
                at = hash_index_next(&index, &search);
            if (at == NONE && side == SECOND)
                continue;
            if (at == NONE) {
                at = classes.list.count;
                hash_index_add(&index, hash, at);
                vec_push(&classes.list, {own, {NONE, NONE}, {0, 0}});
            }
            Class *class = &classes.list.items[at];
            classes.next[side][i] = class->heads[side];
            class->heads[side] = i;
            class->counts[side]++;
        }
    }
    hash_index_free(&index);
    return classes;
}

static void classes_free(Classes *classes) {
    vec_free(&classes->list);
    free(classes->next[FIRST]);
    free(classes->next[SECOND]);
}

/* Pairs, or only proposes, the vertices that are alone in their class on both sides. */
static void take_unique(Matcher *matcher, Key key, bool is_sure) {
    Classes classes = classify(matcher, key);
    for (int i = 0; i < classes.list.count; i++) {
        const Class *class = &classes.list.items[i];
        if (class->counts[FIRST] != 1 || class->counts[SECOND] != 1)
            continue;
        if (is_sure)
            join(matcher, class->heads[FIRST], class->heads[SECOND]);
        else
            propose(matcher, class->heads[FIRST], class->heads[SECOND], 0);
    }
    classes_free(&classes);
}

/* Of vertices that nothing tells apart, any two will do; but each choice settles others. */
static void take_in_order(Matcher *matcher, Key key) {
    Classes classes = classify(matcher, key);
    for (int i = classes.list.count - 1; i >= 0; i--) {
        int first = classes.list.items[i].heads[FIRST];
        int second = classes.list.items[i].heads[SECOND];
        while (first != NONE && second != NONE) {
            propose(matcher, first, second, 0);
            spread(matcher);
            bool is_waiting = is_single(matcher, FIRST, first);
            bool is_taken = !is_single(matcher, SECOND, second);
            if (!is_waiting || !is_taken)
                first = classes.next[FIRST][first];
            if (is_waiting || is_taken)
                second = classes.next[SECOND][second];
        }
    }
    classes_free(&classes);
}

/* A caller knows the graph's ports by name. If the names have changed, it is by position. */
static void join_ports(Matcher *matcher, VertexRole role) {
    const Flow *flows = matcher->pairing->flows;
    int counts[BOTH];
    for (int side = FIRST; side < BOTH; side++) {
        const Block *main = &flows[side].graph->blocks.items[MAIN_BLOCK];
        counts[side] = role == VERTEX_INPUT ? main->inputs.count : main->outputs.count;
    }
    Map names = {0};
    for (int i = 0; i < counts[SECOND]; i++) {
        int port = flow_port(&flows[SECOND], MAIN_BLOCK, role, i);
        *map_at(&names, flow_name(&flows[SECOND], flow_vertex(&flows[SECOND], port))) = port;
    }
    int *namesakes = mem_array(int, counts[FIRST]);
    int named = 0;
    int start = flow_port(&flows[FIRST], MAIN_BLOCK, role, 0);
    for (int i = 0; i < counts[FIRST]; i++) {
        int *port = map_at(&names, flow_name(&flows[FIRST], flow_vertex(&flows[FIRST], start + i)));
        namesakes[i] = *port;
        named += *port == NONE ? 0 : 1;
        *port = NONE;
    }
    bool keeps_names = named == MIN(counts[FIRST], counts[SECOND]);
    for (int i = 0; i < counts[FIRST]; i++) {
        if (keeps_names && namesakes[i] != NONE)
            join(matcher, start + i, namesakes[i]);
        else if (!keeps_names && counts[FIRST] == counts[SECOND])
            join(matcher, start + i, flow_port(&flows[SECOND], MAIN_BLOCK, role, i));
    }
    free(namesakes);
    map_free(&names);
}

static bool is_done(const Matcher *matcher) {
    const Flow *flows = matcher->pairing->flows;
    Error ignored;
    return matcher->pair_count == MIN(flows[FIRST].vertices.count, flows[SECOND].vertices.count) ||
           !progress_check(&ignored);
}

static void grow(Matcher *matcher) {
    static const Key hints[] = {BY_ALL_ABOVE, BY_ALL_BELOW, BY_SURROUNDINGS, BY_NEIGHBOURS};
    static const Key last_resorts[] = {BY_WHOLE, BY_SOURCES_AND_ALL_BELOW, BY_SOURCES_AND_LABEL,
                                       BY_SOURCES_AND_KIND, BY_SOURCES};
    const Pairing *pairing = matcher->pairing;
    for (int i = 0; i < COUNT_OF(hints) && !is_done(matcher); i++)
        take_unique(matcher, hints[i], false);
    for (int sweep = 0, before = NONE; sweep < SWEEPS && matcher->pair_count != before; sweep++) {
        before = sweep ? matcher->pair_count : NONE;
        if (is_done(matcher))
            break;
        /* What a pair proposed may have been taken since, which makes room for others. */
        for (int i = 0; i < pairing->flows[FIRST].vertices.count; i++)
            if (!is_single(matcher, FIRST, i))
                propose_neighbours(matcher, i, pairing->partners[FIRST][i]);
        spread(matcher);
        for (int i = 0; i < COUNT_OF(last_resorts) && !is_done(matcher); i++)
            take_in_order(matcher, last_resorts[i]);
    }
}

bool pairing_make(Pairing *pairing, Flow *flows, Clue clue) {
    static const Key anchors[CLUES] = {BY_WHOLE, BY_WHOLE, BY_NAME_IN_PLACE, BY_NAME, BY_WEIGHT};
    pairing->flows = flows;
    pairing->is_patient = clue == CLUE_STRUCTURE_AGAIN || clue == CLUE_WEIGHTS;
    for (int side = FIRST; side < BOTH; side++)
        pairing->partners[side] = mem_nones(flows[side].vertices.count);
    Matcher *matcher = mem_new(Matcher);
    matcher->pairing = pairing;
    join_ports(matcher, VERTEX_INPUT);
    join_ports(matcher, VERTEX_OUTPUT);
    int ports = matcher->pair_count;
    take_unique(matcher, anchors[clue], true);
    bool is_useful = anchors[clue] == BY_WHOLE || matcher->pair_count > ports;
    if (is_useful) {
        grow(matcher);
        pairing_repair(pairing);
    } else {
        pairing_free(pairing);
    }
    for (int i = 0; i < LIKENESSES; i++)
        vec_free(&matcher->queues[i]);
    free(matcher);
    return is_useful;
}

void pairing_free(Pairing *pairing) {
    free(pairing->partners[FIRST]);
    free(pairing->partners[SECOND]);
}

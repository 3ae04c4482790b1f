/* Splits groups that depend on each other. The fewest pieces are too hard to find, so this cuts
 * greedily, and then joins every two pieces that nothing keeps apart. */
#include "analysis/graph/gather.h"

/* Joining looks at all that lies between two pieces, which could take quadratic time. */
enum { LOOKS_PER_NODE = 32, FREE_LOOKS = 1 << 20 };

typedef struct {
    int group;
    int first, last; /* of its nodes, which are chained in no order */
    int slot;
    int reached; /* the last join that found a path to it */
} Piece;

typedef struct {
    int left;   /* nodes that are in no piece yet */
    int wanted; /* needs that other groups' nodes, which are in none either, have of them */
    int ready;  /* the chain of those that nothing left needs */
    int latest; /* piece, while joining */
} Group;

typedef struct {
    const Grouped *graph;
    Group *groups;
    int *users, *next, *piece_of; /* by node */
    VEC(Piece) pieces;
    IntVec free_groups; /* that can go into one piece now */
    int *slots;         /* the pieces in order, with NONE where one was */
    int64_t looks;
} Tangle;

static void make_ready(Tangle *tangle, int node) {
    Group *group = &tangle->groups[tangle->graph->groups[node]];
    tangle->next[node] = group->ready;
    group->ready = node;
}

static void count_users(Tangle *tangle) {
    const Grouped *graph = tangle->graph;
    for (int i = 0; i < graph->group_count; i++)
        tangle->groups[i] = (Group){.ready = NONE, .latest = NONE};
    for (int node = graph->count - 1; node >= 0; node--) {
        tangle->piece_of[node] = NONE;
        tangle->groups[graph->groups[node]].left++;
        if (!tangle->users[node])
            make_ready(tangle, node);
        for (int k = graph->first_need[node]; k < graph->first_need[node + 1]; k++) {
            int need = graph->needs.items[k];
            tangle->users[need]++;
            if (graph->groups[need] != graph->groups[node])
                tangle->groups[graph->groups[need]].wanted++;
        }
    }
}

static void cut_piece(Tangle *tangle, int index) {
    const Grouped *graph = tangle->graph;
    Group *group = &tangle->groups[index];
    Piece piece = {.group = index, .first = NONE, .last = group->ready, .reached = NONE};
    while (group->ready != NONE) {
        int node = group->ready;
        group->ready = tangle->next[node];
        group->left--;
        tangle->next[node] = piece.first;
        piece.first = node;
        tangle->piece_of[node] = tangle->pieces.count;
        for (int k = graph->first_need[node]; k < graph->first_need[node + 1]; k++) {
            int need = graph->needs.items[k];
            if (!--tangle->users[need])
                make_ready(tangle, need);
            if (graph->groups[need] != index && !--tangle->groups[graph->groups[need]].wanted)
                vec_push(&tangle->free_groups, graph->groups[need]);
        }
    }
    vec_push(&tangle->pieces, piece);
}

/* From the end, so that what is prepared early lands in the piece that uses it. */
static void cut(Tangle *tangle) {
    for (int node = tangle->graph->count - 1; node >= 0; node--)
        while (tangle->piece_of[node] == NONE) {
            int group = tangle->graph->groups[node];
            if (tangle->groups[group].wanted && tangle->free_groups.count)
                group = tangle->free_groups.items[--tangle->free_groups.count];
            if (tangle->groups[group].left)
                cut_piece(tangle, group);
        }
}

/* Whether the piece needs one that this join has reached, other than `spared`. */
static bool needs_reached(Tangle *tangle, int piece, int join, int spared) {
    const Grouped *graph = tangle->graph;
    for (int node = tangle->pieces.items[piece].first; node != NONE; node = tangle->next[node])
        for (int k = graph->first_need[node]; k < graph->first_need[node + 1]; k++) {
            int needed = tangle->piece_of[graph->needs.items[k]];
            tangle->looks--;
            if (needed != spared && tangle->pieces.items[needed].reached == join)
                return true;
        }
    return false;
}

static void put_piece(Tangle *tangle, int piece, int slot) {
    tangle->slots[slot] = piece;
    tangle->pieces.items[piece].slot = slot;
}

/* Of the pieces between them, those that the earlier one leads to go behind both. */
static void join_pieces(Tangle *tangle, int earlier, int later) {
    Piece *pieces = tangle->pieces.items;
    int to = pieces[earlier].slot;
    int end = pieces[later].slot;
    IntVec behind = {0};
    for (int slot = to; slot < end; slot++) {
        int piece = tangle->slots[slot];
        if (piece != NONE && pieces[piece].reached == later)
            vec_push(&behind, piece);
        else if (piece != NONE)
            put_piece(tangle, piece, to++);
    }
    for (int i = 0; i < behind.count; i++)
        put_piece(tangle, behind.items[i], to++);
    while (to <= end)
        tangle->slots[to++] = NONE;
    for (int node = pieces[later].first; node != NONE; node = tangle->next[node])
        tangle->piece_of[node] = earlier;
    tangle->next[pieces[earlier].last] = pieces[later].first;
    pieces[earlier].last = pieces[later].last;
    vec_free(&behind);
}

static bool can_join(Tangle *tangle, int earlier, int later) {
    Piece *pieces = tangle->pieces.items;
    pieces[earlier].reached = later;
    for (int slot = pieces[earlier].slot + 1; slot < pieces[later].slot; slot++) {
        int piece = tangle->slots[slot];
        tangle->looks--;
        if (piece != NONE && needs_reached(tangle, piece, later, NONE))
            pieces[piece].reached = later;
    }
    return !needs_reached(tangle, later, later, earlier);
}

static void join(Tangle *tangle) {
    int count = tangle->pieces.count;
    for (int slot = 0; slot < count; slot++) {
        int piece = count - 1 - slot;
        int *latest = &tangle->groups[tangle->pieces.items[piece].group].latest;
        put_piece(tangle, piece, slot);
        if (*latest != NONE && tangle->looks > 0 && can_join(tangle, *latest, piece))
            join_pieces(tangle, *latest, piece);
        else
            *latest = piece;
    }
}

static int by_slot(int a, int b, void *context) {
    const Tangle *tangle = context;
    return COMPARE(tangle->pieces.items[tangle->piece_of[a]].slot,
                   tangle->pieces.items[tangle->piece_of[b]].slot);
}

void untangle(const Grouped *graph, int *order) {
    int64_t size = (int64_t)graph->count + graph->needs.count;
    Tangle tangle = {.graph = graph,
                     .groups = mem_array(Group, graph->group_count),
                     .users = mem_array(int, graph->count),
                     .next = mem_array(int, graph->count),
                     .piece_of = mem_array(int, graph->count),
                     .slots = mem_array(int, graph->count),
                     .looks = LOOKS_PER_NODE * size + MIN(size * size, FREE_LOOKS)};
    count_users(&tangle);
    cut(&tangle);
    join(&tangle);
    for (int node = 0; node < graph->count; node++)
        order[node] = node;
    sort_indices(order, graph->count, by_slot, &tangle);
    free(tangle.groups);
    free(tangle.users);
    free(tangle.next);
    free(tangle.piece_of);
    free(tangle.slots);
    vec_free(&tangle.pieces);
    vec_free(&tangle.free_groups);
}

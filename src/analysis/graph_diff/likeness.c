#include "analysis/graph_diff/likeness.h"

enum { ARCS_SEEN = 8, ARCS_COUNTED = 3 };

/* What each sign is worth. Ties go to the same name. */
enum {
    SAME_LABEL = 6,
    SAME_KIND = 3,
    KEPT_ARC = 4,
    MOVED_ARC = 2,
    LOST_ARC = 2,
    OPEN_ARC = 2,
    REVERSAL = 6
};
enum { FLOOR = 32 }; /* keeps scores above zero */

/* The arcs on one side of two vertices whose other ends are paired. */
typedef struct {
    int kept;    /* both have it */
    int moved;   /* both have it, at different ports */
    int lost;    /* only one has it, as next to an op that was added or removed */
    int taken;   /* of those lost: the other has an arc to another pair in its place */
    int stretch; /* the least that a kept one has become longer or shorter */
} Arcs;

/* How an arc of `side` fares at `to`, the partner of its end, if its start is paired with `from`.
 */
static void follow(const Pairing *pairing, int side, const Arc *arc, int from, int to, Arcs *arcs) {
    const Flow *own = &pairing->flows[side];
    const Flow *other = &pairing->flows[!side];
    const Vertex *end = flow_vertex(other, to);
    int slot = (int)(arc - flow_in(own, flow_vertex(own, arc->to), 0));
    bool is_moved = false;
    bool is_taken = false;
    int start = MAX(0, slot - ARCS_SEEN);
    for (int i = start; i < MIN(end->in_count, slot + ARCS_SEEN); i++) {
        const Arc *twin = flow_in(other, end, i);
        if (twin->from == from && twin->port == arc->port) {
            int length = flow_vertex(own, arc->to)->depth - flow_vertex(own, arc->from)->depth;
            int stretch = abs(end->depth - flow_vertex(other, from)->depth - length);
            arcs->stretch = arcs->kept ? MIN(arcs->stretch, stretch) : stretch;
            arcs->kept++;
            return;
        }
        is_moved |= twin->from == from;
        is_taken |= twin->port == arc->port && pairing->partners[!side][twin->from] != NONE;
    }
    if (is_moved) {
        arcs->moved++;
        return;
    }
    arcs->lost++;
    arcs->taken += is_taken ? 1 : 0;
}

static Arcs arcs_in(const Pairing *pairing, int first, int second) {
    const Flow *flow = &pairing->flows[FIRST];
    const Vertex *vertex = flow_vertex(flow, first);
    Arcs arcs = {0};
    for (int i = 0; i < MIN(vertex->in_count, ARCS_SEEN); i++) {
        const Arc *arc = flow_in(flow, vertex, i);
        if (pairing->partners[FIRST][arc->from] != NONE)
            follow(pairing, FIRST, arc, pairing->partners[FIRST][arc->from], second, &arcs);
    }
    return arcs;
}

static Arcs arcs_out(const Pairing *pairing, int first, int second) {
    const Flow *flow = &pairing->flows[FIRST];
    const Vertex *vertex = flow_vertex(flow, first);
    Arcs arcs = {0};
    for (int i = 0; i < MIN(vertex->out_count, ARCS_SEEN); i++) {
        const Arc *arc = flow_out(flow, vertex, i);
        if (pairing->partners[FIRST][arc->to] != NONE)
            follow(pairing, FIRST, arc, second, pairing->partners[FIRST][arc->to], &arcs);
    }
    return arcs;
}

static int reaches_alike(const uint32_t *first, const uint32_t *second) {
    int count = 0;
    while (count < REACHES && first[count] == second[count])
        count++;
    return count;
}

/* An op of another type is the same op only if it stands in the same place. */
static bool holds_place(Arcs arcs, int alike, int first_count, int second_count) {
    return arcs.kept || arcs.moved || alike > 1 || (!first_count && !second_count);
}

static int worth(Arcs arcs) {
    return KEPT_ARC * MIN(arcs.kept, ARCS_COUNTED) + MOVED_ARC * MIN(arcs.moved, 2) -
           LOST_ARC * MIN(arcs.lost, 2);
}

/* How many of a vertex's arcs would lead backwards in the other graph, were it paired with `twin`.
 */
static int reversals(const Pairing *pairing, int side, const Vertex *vertex, const Vertex *twin) {
    const Flow *own = &pairing->flows[side];
    const Flow *other = &pairing->flows[!side];
    int count = 0;
    for (int i = 0; i < MIN(vertex->in_count, ARCS_SEEN); i++) {
        const Arc *arc = flow_in(own, vertex, i);
        int from = arc->port < 0 ? NONE : pairing->partners[side][arc->from];
        count += from != NONE && flow_vertex(other, from)->depth > twin->depth ? 1 : 0;
    }
    for (int i = 0; i < MIN(vertex->out_count, ARCS_SEEN); i++) {
        const Arc *arc = flow_out(own, vertex, i);
        int to = arc->port < 0 ? NONE : pairing->partners[side][arc->to];
        count += to != NONE && flow_vertex(other, to)->depth < twin->depth ? 1 : 0;
    }
    return count;
}

int fit(const Pairing *pairing, int first, int second) {
    if (first == NONE || second == NONE)
        return 0;
    const Vertex *a = flow_vertex(&pairing->flows[FIRST], first);
    const Vertex *b = flow_vertex(&pairing->flows[SECOND], second);
    Arcs in = arcs_in(pairing, first, second);
    Arcs out = arcs_out(pairing, first, second);
    int score = KEPT_ARC * (in.kept + out.kept) + MOVED_ARC * (in.moved + out.moved);
    if (a->kind == b->kind)
        score += a->label == b->label ? SAME_LABEL : SAME_KIND;
    return score;
}

int likeness(const Pairing *pairing, int first, int second, int lead) {
    const Vertex *a = flow_vertex(&pairing->flows[FIRST], first);
    const Vertex *b = flow_vertex(&pairing->flows[SECOND], second);
    if (a->scope != b->scope || a->role != b->role)
        return NONE;
    Arcs in = arcs_in(pairing, first, second);
    Arcs out = arcs_out(pairing, first, second);
    int above = reaches_alike(a->above, b->above);
    int below = reaches_alike(a->below, b->below);
    bool is_tied = in.kept || in.moved || out.kept || out.moved;
    int score = worth(in) + worth(out) + lead;
    score += (a->in_count ? above : MIN(above, 1)) + (a->out_count ? below : MIN(below, 1));
    if (a->kind == b->kind) {
        if (!is_tied && (in.taken || out.taken) && (lead <= 0 || (in.taken && out.taken)))
            return NONE;
        score += a->label == b->label ? SAME_LABEL : SAME_KIND;
    } else if (!is_tied || !holds_place(in, above, a->in_count, b->in_count) ||
               !holds_place(out, below, a->out_count, b->out_count)) {
        return NONE;
    }
    if (reversals(pairing, FIRST, a, b) || reversals(pairing, SECOND, b, a))
        score -= REVERSAL;
    if (pairing->is_patient && in.kept &&
        in.kept + in.moved + in.lost < MIN(a->in_count, ARCS_SEEN))
        score -= OPEN_ARC;
    /* An arc that now spans other layers has been led to another op, however like the old one. */
    int stretch = in.kept && out.kept ? MIN(in.stretch, out.stretch) : in.stretch + out.stretch;
    score -= MIN(stretch, 2 * KEPT_ARC);
    int tie = a->name && a->name == b->name ? 1 : 0;
    return CLAMP((score + FLOOR) * TIES + tie, 0, LIKENESSES - 1);
}

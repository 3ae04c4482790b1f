/* Where an arc has no twin, tries the exchange of partners that would give it one. */
#include "analysis/graph_diff/likeness.h"

enum { PASSES = 3, ARCS_TRIED = 8 };

static void set_partners(Pairing *pairing, int first, int second) {
    if (first != NONE)
        pairing->partners[FIRST][first] = second;
    if (second != NONE)
        pairing->partners[SECOND][second] = first;
}

/* Pairs the two, and their former partners with each other, if that keeps more. */
static bool exchange(Pairing *pairing, int first, int second) {
    const Vertex *a = flow_vertex(&pairing->flows[FIRST], first);
    const Vertex *b = flow_vertex(&pairing->flows[SECOND], second);
    int rival = pairing->partners[SECOND][second];
    int former = pairing->partners[FIRST][first];
    if (rival == first || a->role != VERTEX_OP || b->role != VERTEX_OP || a->kind != b->kind)
        return false;
    int before = fit(pairing, first, former) + fit(pairing, rival, second);
    set_partners(pairing, first, second);
    set_partners(pairing, rival, former);
    if (fit(pairing, first, second) + fit(pairing, rival, former) > before)
        return true;
    set_partners(pairing, first, former);
    set_partners(pairing, rival, second);
    return false;
}

static bool mend_inputs(Pairing *pairing, int first) {
    const Flow *flows = pairing->flows;
    const Vertex *a = flow_vertex(&flows[FIRST], first);
    const Vertex *b = flow_vertex(&flows[SECOND], pairing->partners[FIRST][first]);
    bool is_mended = false;
    for (int i = 0; i < MIN(a->in_count, b->in_count); i++) {
        int from = flow_in(&flows[FIRST], a, i)->from;
        int twin = flow_in(&flows[SECOND], b, i)->from;
        if (pairing->partners[FIRST][from] == twin)
            continue;
        is_mended |= exchange(pairing, from, twin);
        int meant = pairing->partners[FIRST][from];
        if (pairing->partners[FIRST][first] == NONE)
            break;
        if (meant == NONE || meant == twin)
            continue;
        const Vertex *source = flow_vertex(&flows[SECOND], meant);
        for (int k = 0; k < MIN(source->out_count, ARCS_TRIED); k++)
            if (exchange(pairing, first, flow_out(&flows[SECOND], source, k)->to))
                return true;
    }
    return is_mended;
}

void pairing_repair(Pairing *pairing) {
    bool is_mended = true;
    for (int pass = 0; is_mended && pass < PASSES; pass++) {
        is_mended = false;
        for (int i = pairing->flows[FIRST].vertices.count - 1; i >= 0; i--)
            if (pairing->partners[FIRST][i] != NONE)
                is_mended |= mend_inputs(pairing, i);
    }
}

#include "analysis/graph_diff/keys.h"

enum { SAMPLED_VALUES = 4 };

static uint64_t with_sources(const Pairing *pairing, int side, const Vertex *vertex, uint64_t key) {
    for (int i = 0; i < vertex->in_count; i++) {
        const Arc *arc = flow_in(&pairing->flows[side], vertex, i);
        int partner = pairing->partners[side][arc->from];
        if (partner == NONE)
            return 0;
        key = hash_int(key, (uint64_t)(side == FIRST ? arc->from : partner));
        key = hash_int(key, (uint64_t)arc->result);
    }
    return key;
}

static uint64_t with_weight(const Flow *flow, const Vertex *vertex) {
    Indices reads = flow_reads(flow, vertex);
    for (int i = 0; i < reads.count; i++) {
        int value = reads.items[i];
        int tensor = value == NONE ? NONE : flow->graph->values.items[value].tensor;
        if (tensor == NONE || tensor_form(model_tensor(flow->model, tensor))->rank < 1)
            continue;
        const Array *array = tensor_array(model_tensor(flow->model, tensor));
        double values[2 * SAMPLED_VALUES] = {0};
        Error ignored;
        if (array->count >= SAMPLED_VALUES &&
            array_read_run(array, 0, SAMPLED_VALUES, values, &ignored))
            return hash_bytes(vertex->label, (const char *)values, sizeof values);
    }
    return 0;
}

static uint64_t within(const Vertex *vertex, int reach) {
    return hash_int(hash_int(vertex->label, vertex->above[reach]), vertex->below[reach]);
}

uint64_t key_of(Key key, const Pairing *pairing, int side, int index) {
    const Vertex *vertex = flow_vertex(&pairing->flows[side], index);
    switch (key) {
    case BY_WHOLE:
        return vertex->whole;
    case BY_ALL_ABOVE:
        return hash_int(vertex->label, vertex->above[REACH_ALL]);
    case BY_ALL_BELOW:
        return hash_int(vertex->label, vertex->below[REACH_ALL]);
    case BY_SURROUNDINGS:
        return within(vertex, REACH_ALL - 1);
    case BY_NEIGHBOURS:
        return within(vertex, 0);
    case BY_WEIGHT:
        return with_weight(&pairing->flows[side], vertex);
    case BY_NAME:
        return vertex->name;
    case BY_NAME_IN_PLACE:
        return vertex->name ? hash_int(vertex->name, within(vertex, 0)) : 0;
    case BY_SOURCES_AND_ALL_BELOW:
        return with_sources(pairing, side, vertex,
                            hash_int(vertex->label, vertex->below[REACH_ALL]));
    case BY_SOURCES_AND_LABEL:
        return with_sources(pairing, side, vertex, vertex->label);
    case BY_SOURCES_AND_KIND:
        return with_sources(pairing, side, vertex, vertex->kind);
    default:
        return with_sources(pairing, side, vertex, vertex->scope);
    }
}

#include "formats/onnx/wiring.h"

#include "base/indices.h"

static void enter(int *ops_by_value, Indices values, int op) {
    for (int i = 0; i < values.count; i++)
        if (values.items[i] != NONE)
            ops_by_value[values.items[i]] = op;
}

static void make(Wiring *wiring) {
    const Graph *graph = wiring->graph;
    wiring->producers = mem_nones(graph->values.count);
    wiring->consumers = mem_nones(graph->values.count);
    for (int i = graph->ops.count - 1; i >= 0; i--) {
        enter(wiring->producers, graph->ops.items[i].outputs, i);
        enter(wiring->consumers, graph->ops.items[i].inputs, i);
    }
}

static Op *op_at(const Wiring *wiring, const int *ops_by_value, int value) {
    if (value == NONE || ops_by_value[value] == NONE)
        return NULL;
    return &wiring->graph->ops.items[ops_by_value[value]];
}

Op *wiring_producer(Wiring *wiring, int value) {
    if (!wiring->producers)
        make(wiring);
    return op_at(wiring, wiring->producers, value);
}

Op *wiring_consumer(Wiring *wiring, int value) {
    if (!wiring->consumers)
        make(wiring);
    return op_at(wiring, wiring->consumers, value);
}

void wiring_free(Wiring *wiring) {
    free(wiring->producers);
    free(wiring->consumers);
}

/* Steps from a value to the ops around it, before graph_finish has linked them. */
#pragma once

#include "model/graph.h"

/* Start with `graph` alone. The rest is made when first asked for: most models never need it. */
typedef struct {
    Graph *graph;
    int *producers;
    int *consumers;
} Wiring;

/* Each takes NONE, and is NULL when there is no such op. Of several consumers, the first. */
Op *wiring_producer(Wiring *wiring, int value);
Op *wiring_consumer(Wiring *wiring, int value);

void wiring_free(Wiring *wiring);

/* Each is NONE for a port that is left out. */
static inline int op_input(const Op *op, int index) {
    return index >= 0 && index < op->inputs.count ? op->inputs.items[index] : NONE;
}

static inline int op_result(const Op *op) {
    return op->outputs.count ? op->outputs.items[0] : NONE;
}

/* Takes NULL. */
static inline bool op_is(const Op *op, const char *type) {
    return op && text_equal(op->type, type);
}

/* Of an op with two inputs, the one that is not `value`. */
static inline int op_other_input(const Op *op, int value) {
    return op_input(op, op_input(op, 0) == value ? 1 : 0);
}

/* What viewers want of an evaluation that is still to come. */
#pragma once

#include "agent/ggml/names.h"
#include "agent/ggml/pass.h"

/* It belongs to the viewer's thread, which leaves it alone while it is posted. */
typedef struct Order {
    struct Order *next;
    Model *model; /* borrowed */
    Port *ports;  /* none for just the graph */
    int port_count;
    Want want;
    int64_t at;     /* the first step that will do */
    bool is_sample; /* it is not worth splitting a device's graph for */
    bool has_seen_prefill;
    Pass *_Atomic pass; /* a reference, once an evaluation has taken the order */
} Order;

void orders_post(Order *order);

/* The order's pass, once that is done; or NULL. */
Pass *order_result(Order *order);

/* Also gives up its pass. Takes one that is not posted. */
void orders_withdraw(Order *order);

bool orders_are_waiting(void);

/* Whether an evaluation is the kind that the order names. */
bool order_fits(const Order *order, const Stage *stage);
/* port_pick for each of its ports. */
bool order_pick(const Order *order, const Graph *graph, Picks *picks, Error *error);

/* For the program's threads. `step` is the number that the evaluation will have. */

/* Call it once for each evaluation. */
bool orders_want(const Model *model, const Stage *stage, int64_t step, bool is_on_cpu);

/* Makes the pass want what they do, and gives it to them. */
void orders_take(Pass *pass, bool is_on_cpu);

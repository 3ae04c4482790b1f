/* What each op and module computes and produces. */
#pragma once

#include "analysis/shapes/shapes.h"

typedef struct {
    double flops;  /* a multiply-add is two */
    int64_t bytes; /* of the values that it produces */
    /* Set when a figure rests on a size that is symbolic (counted as 1) or unknown (left out). */
    bool flops_lower_bound, bytes_lower_bound;
    uint64_t waits; /* the sizes that they wait for, as shapes_awaited reads them */
} Cost;

#define COST_UNKNOWN ((Cost){.flops_lower_bound = true, .bytes_lower_bound = true})

typedef struct Costs {
    Cost *ops;     /* by op; one with subgraphs or a function includes them */
    Cost *modules; /* by module, with all that is inside it */
} Costs;

/* With NULL for `shapes`, they are inferred without bindings. */
Costs *costs_compute(const Model *model, const Shapes *shapes);
void costs_free(Costs *costs);
void cost_add(Cost *sum, const Cost *more);

/* What is sure of a cost that may be either. */
Cost cost_least(const Cost *a, const Cost *b);

/* Appends the named sizes that a cost waits for, those first that cost the whole graph most.
 * True if it waits for others too. */
bool shapes_awaited(const Shapes *shapes, const Cost *cost, Messages *names);

/* The bytes of a value, or their lower bound, in which case `*lower_bound` is set. */
int64_t cost_value_bytes(const ValueType *type, bool *lower_bound);

/* What an op that has weights is, and what it calls them. */
#pragma once

#include "model/graph.h"

typedef struct {
    const char *op;
    const char *type;   /* of a module that has nothing else */
    const char *source; /* how the ops that it is converted from are named, separated by spaces */
    const char *labels; /* by input, separated by spaces; "-" for one that is no weight */
} Layer;

/* Or NULL. */
const Layer *layer_of(const Op *op);

/* Appends the label of an input. False if the op has none for it. */
bool layer_add_label(Text *text, const Layer *layer, int input);

/* True for an op that gives a weight another type or layout, before the op that computes with it.
 */
bool layer_prepares(const Op *op);

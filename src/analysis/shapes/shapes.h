/* A dtype and a shape for every value of a graph, as far as they can be known. */
#pragma once

#include "base/progress.h"
#include "model/graph.h"

/* A number for a symbolic size. */
typedef struct {
    const char *name; /* as the model records it; NULL for a size that depends on data */
    int64_t size;
    char data_name[24];
} Binding;

static inline const char *binding_name(const Binding *binding) {
    return binding->name ? binding->name : binding->data_name;
}

typedef VEC(Binding) Bindings;

typedef struct Shapes Shapes;

/* Fills `names` with the sizes worth binding: those of the inputs, whose number it returns, and
 * then the others that `shapes` (or NULL) rest on, the costliest first. The names belong to those
 * two. */
int shapes_size_names(const Model *model, const Shapes *shapes, Messages *names);

/* Reads "batch=8" into `bindings`, or "batch=?", which leaves it open. An error lists the names. */
bool shapes_parse_binding(const Model *model, const char *text, Bindings *bindings, Error *error);

/* Recorded shapes win, and an op without a rule gives unknown. It may read small tensors, and
 * fails only when cancelled. The result must not outlive the model. */
Shapes *shapes_infer(const Model *model, const Bindings *bindings, Progress *progress,
                     Error *error);
void shapes_free(Shapes *shapes);

/* The inferred type, or the recorded one if `shapes` is NULL. */
const ValueType *shapes_type(const Shapes *shapes, const Graph *graph, int value);

/* A dtype and a shape for every value of a graph, as far as they can be known. */
#pragma once

#include "base/progress.h"
#include "model/graph.h"

/* A number for a symbolic size. */
typedef struct {
    const char *name;
    int64_t size;
} Binding;

typedef VEC(Binding) Bindings;

typedef struct Shapes Shapes;

/* Appends the names that can be bound, each once. They belong to the model. */
void shapes_size_names(const Model *model, Messages *names);

/* Reads "batch=8" into `bindings`. An unknown name is an error that lists those there are. */
bool shapes_parse_binding(const Model *model, const char *text, Bindings *bindings, Error *error);

/* Recorded shapes win, and an op without a rule gives unknown. It may read small tensors, and
 * fails only when cancelled. The result must not outlive the model. */
Shapes *shapes_infer(const Model *model, const Bindings *bindings, Progress *progress,
                     Error *error);
void shapes_free(Shapes *shapes);

/* The inferred type, or the recorded one if `shapes` is NULL. */
const ValueType *shapes_type(const Shapes *shapes, const Graph *graph, int value);

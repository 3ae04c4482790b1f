/* A model of several parts has a graph for each. Views look at `Model.graph`, which is the first.
 * Each of the others is seen through a twin: the same model, with that graph in its place. */
#pragma once

#include "model/graph.h"

/* Called last by model_finish. */
void graph_parts_finish(Model *model);

/* A late twin, for a graph of `part` that is made after the model was sealed, on any thread. Its
 * graph is empty: add to it, then call graph_finish. Messages may be added too, but no module or
 * tensor. It holds a reference to the model, and is released like any other. */
Model *graph_twin_new(const Model *model, const ModelPart *part, GraphOrigin origin);

/* The part whose graph `model` shows, if it has several; else NULL. */
const ModelPart *graph_part_in_view(const Model *model);

/* The innermost part with a graph that the module or tensor at `path` lies in, or NULL. */
const ModelPart *graph_part_around(const Model *model, const char *path);

/* The part with a graph whose path is `path`. The error lists those that there are. */
const ModelPart *graph_part_named(const Model *model, const char *path, Error *error);

/* Appends the path of a part's module, and returns the whole text. */
const char *graph_part_add_path(Text *text, const ModelPart *part);

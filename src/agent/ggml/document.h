/* Replies that hold a model document. Each writes its keys into an object that is open. */
#pragma once

#include "agent/ggml/names.h"
#include "agent/ggml/pass.h"

/* All of the model's weights. `graph` may be NULL. */
void document_write_structure(Output *out, Model *model, const Graph *graph, bool is_next_graph);

/* Just the picks. One whose node is NONE is a weight, and `pass` is NULL if all are. */
void document_write_picks(Output *out, Model *model, const Pass *pass, const Picks *picks);

/* For document.c. */
void document_write_graph(Output *out, const Graph *graph, bool is_next);

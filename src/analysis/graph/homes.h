/* The module that each op is shown in. */
#pragma once

#include "model/graph.h"

/* By op, for the caller to free. It is the op's own, unless the op has none, and one module both
 * feeds it and alone uses it: exporters lose the scope of scripted functions, and optimisers add
 * ops. What is computed from weights alone goes where it is used. */
int *homes_find(const Model *model);

/* The innermost module that holds both. Either may be NONE. */
int home_of_both(const Model *model, int a, int b);

/* The child of `parent` that holds `module`, or NONE if no child does. */
int home_below(const Model *model, int parent, int module);

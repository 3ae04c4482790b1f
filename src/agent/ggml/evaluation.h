/* The program's side of the agent: each evaluation of a model's graph is a step. These run in the
 * thread that is using the scheduler. */
#pragma once

#include "agent/ggml/ggml.h"

typedef int Compute(GgmlScheduler *scheduler, GgmlGraph *graph);

/* Has `compute` evaluate the graph, and returns its status. */
int evaluation_run(GgmlScheduler *scheduler, GgmlGraph *graph, Compute *compute, bool is_warm_up);

/* The program has waited for the scheduler's devices, from `since` until now. */
void evaluation_synchronized(GgmlScheduler *scheduler, double since);

/* The program's own callback, which the agent's calls in turn. */
void evaluation_set_callback(GgmlScheduler *scheduler, GgmlCallback *callback, void *data);

void evaluation_forget(GgmlScheduler *scheduler);

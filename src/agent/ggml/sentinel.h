/* Finds the first op of an evaluation whose result is not finite. */
#pragma once

#include "agent/ggml/names.h"
#include "agent/ggml/pass.h"

typedef struct {
    Pass *pass; /* with the op's inputs and its result; NULL while there is no fault */
    int node;
    const char *kind;
    int inherited_from; /* the node of an input that held it already, or NONE */
} Fault;

/* Whether the op's result is to be looked at. */
bool sentinel_checks(const Graph *graph, int node);

/* Before the op runs: saves the inputs that it will overwrite. */
void sentinel_prepare(Pass *pass, int node);

/* After it has run. Fills in the fault, which borrows the pass, if there is one. */
void sentinel_check(Pass *pass, int node, Fault *fault);

void fault_describe(const Fault *fault, char *text, size_t room);
void fault_write(Output *out, const char *key, const Fault *fault);

/* Adds the fault's tensors whose names, such as @fault:input0, match. */
bool fault_pick(const Fault *fault, const char *glob, Picks *picks, Error *error);

/* What is taken of one evaluation. The program's thread fills it, and once it is done, viewers'
 * threads share it and it does not change. */
#pragma once

#include "agent/ggml/graph.h"
#include "agent/ggml/values.h"

typedef enum { WANT_NOTHING, WANT_STATISTICS, WANT_VALUES } Want;

typedef struct {
    Want want;
    bool is_taken;       /* or that has been tried */
    char *bytes;         /* its rows, without gaps */
    Moments *moments;    /* in place of those */
    const char *absence; /* why it has neither */
} Copy;

typedef struct {
    atomic_int references;
    atomic_bool is_done;
    Model *model;
    Graph *graph;
    Copy *copies; /* one for each node */
    int64_t step;
    double seconds;
    int kept_inputs, kept_outputs, left_out; /* for a pause */
} Pass;

/* It takes references of its own. NULL without memory. */
Pass *pass_new(Model *model, Graph *graph);
Pass *pass_retain(Pass *pass);
void pass_release(Pass *pass); /* both take NULL */

void pass_want(Pass *pass, int node, Want want);

/* Wants what a pause has room for: the modules' inputs and outputs first, and then all other
 * nodes. With `layers_only`, just what lies between layers, where no ops are fused. */
void pass_want_for_pause(Pass *pass, bool layers_only);

/* Takes what is wanted of a node, from `tensor`, which holds its values now. */
void pass_take(Pass *pass, int node, const GgmlTensor *tensor);

/* Drops what was taken of a node. */
void pass_drop(Pass *pass, int node);

/* Why a node of a pass that is done has neither values nor statistics, or NULL. */
const char *pass_absence(const Pass *pass, int node);

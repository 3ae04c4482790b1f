/* What an op does, in words that hold for ONNX's ops and PyTorch's alike. */
#pragma once

#include "analysis/graph/plumbing.h"

typedef struct {
    const char *word;
    const char *types; /* separated by spaces */
    bool commutes;
    /* Whether this op, of which `result` is wanted, is what the word means; or NULL. */
    bool (*holds)(const Model *model, const Plumbing *plumbing, const Op *op, int result);
    const char *scalar; /* the attribute where PyTorch has the second operand, if it is a number */
} Verb;

/* Several words may share a list of types, but no two lists share a type. */
extern const Verb verbs[];
extern const int verb_count;

/* The only element of a weight or a Constant. False for any other value. */
bool value_scalar(const Model *model, const Plumbing *plumbing, int value, double *number);
bool attribute_scalar(const Op *op, const char *name, double *number);

/* Whether a weight or a Constant has one axis, and more than one element. */
bool value_is_vector(const Model *model, int value);

/* Both are of the forward pass, or both of its recomputation by a checkpoint. */
static inline bool ops_compute_together(const Op *a, const Op *b) {
    return a->backward == b->backward && (!a->backward || (a->recomputed && b->recomputed));
}

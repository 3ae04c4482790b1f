/* Finds the functions that exporters and eager code spell out op by op, such as LayerNorm, by their
 * structure and their constants. Names play no part. */
#pragma once

#include "analysis/graph/plumbing.h"

typedef struct {
    int pattern, op_count;
} Match;

typedef struct {
    VEC(Match) found;
    int *of_op; /* its place in `found`, or NONE */
} Patterns;

/* The ops of a match are in one module, or in a child without weights, such as a dropout: those are
 * moved up in `homes`. With `views`, the views between them belong to it too. */
Patterns patterns_find(const Model *model, const Plumbing *plumbing, int *homes, bool views);
void patterns_free(Patterns *found);

const char *pattern_name(int pattern);

/* What it computes, where the name alone could be taken for a whole layer; else NULL. */
const char *pattern_gist(int pattern);

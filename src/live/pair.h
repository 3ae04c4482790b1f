/* Reads the same run of two live arrays from one step, where they are of one job or one process.
 * Weights that its ranks keep alike would otherwise differ by a step. */
#pragma once

#include "tensor/array.h"

typedef struct LivePair LivePair;

typedef struct {
    Reader reader;
    LivePair *pair;
    const Array *real;
    Array stand_in;
} PairSide;

struct LivePair {
    PairSide sides[2];
    char *ahead;        /* the second's values, which came with the first's */
    size_t size, taken; /* in bytes */
};

/* If they can be paired, replaces both `arrays`. Then read the first, and the same of the second.
 */
void live_pair_begin(LivePair *pair, const Array *arrays[2]);
void live_pair_end(LivePair *pair);

/* The values of largest magnitude in an array, or the highest scores in each row of logits. */
#pragma once

#include "base/progress.h"
#include "tensor/array.h"

typedef struct {
    int64_t position; /* row-major */
    double rank;      /* what it is ranked by. NaN comes first, and the first of equals */
    double value[2];  /* as decoded, in the array's Repr */
    double share;     /* of scores: its probability, by the softmax of its row */
} TopValue;

/* The highest first. Return false to stop. */
typedef bool TopCallback(void *context, const TopValue *values, int count);

typedef struct {
    const Array *array;
    int count;          /* that are wanted; at least 1 */
    int64_t scores;     /* how many each row has; 0 to rank all of the array by magnitude */
    TopCallback *found; /* once for each row, in order; or once for all */
    void *context;
} Top;

/* In one pass and flat memory. */
bool top_find(const Top *top, Progress *progress, Error *error);

/* The inner loop of the check of a merge. */
#pragma once

#include "analysis/diff/merge.h"

/* How a floating-point type rounds. */
typedef struct {
    float unit;         /* in the last place of 1 */
    float least_normal; /* below it the unit shrinks no more */
} Precision;

typedef struct {
    Precision stored;
    Precision earlier;         /* the base's, if that is coarser; or else all zeros */
    float of_change, of_value; /* allowed besides one unit, as shares of these */
} Allowance;

/* Each has a whole tile of values, with zeros after the last. */
void merge_sum_tile(MergeSums *sums, const Allowance *allowance, const float *base,
                    const float *adapted, const float *merged);

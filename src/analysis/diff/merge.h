/* Whether the second model is the first's base with its adapter merged.
 *
 * A right merge differs from base + change by rounding, so each value may be off by one unit in
 * the last place of its stored type. A small change hides within that, so the check also measures
 * how many times the change is in the merged values, against a merge that is rounded rightly. */
#pragma once

#include "analysis/diff/diff.h"
#include "tensor/slab.h"

/* Over the values of a pair. The *change* is the adapter's. */
typedef struct {
    double change_squares;
    double beyond_squares; /* of the gaps, less what rounding allows */
    int64_t wild;          /* unequal values that are too large to sum */

    /* The change times what the base has gained: in the second model, in a right merge, and in one
     * that rounded the base first. */
    double found, expected, expected_late;
    double noise_squares; /* of the terms of found - expected */
    double gain_squares;  /* of the second model less the base */
    double unit_squares;  /* of what rounding allows */
} MergeSums;

typedef enum {
    MERGE_RIGHT,
    MERGE_ABSENT,
    MERGE_TWICE,
    MERGE_SCALED,
    MERGE_WRONG,
    MERGE_OTHERS_DIFFER, /* right where the adapter acts */
    MERGE_UNSURE,        /* a side is quantized, or could not be read */
    MERGE_VERDICTS,
} MergeVerdict;

typedef struct Merge {
    struct MergePair *pairs; /* by entry */

    /* Once compared. */
    MergeVerdict verdict;
    bool is_partial;   /* globs left out some of what the adapter changes */
    int adapted;       /* entries that the adapter changes; with none there is no verdict */
    int wrong, unsure; /* of those */
    int absent;        /* of the wrong ones: those that are as in the base */
    int others;        /* entries that differ, though it leaves them alone */
    double remainder;  /* the L2 of what rounding does not explain, over that of the change */
    double scale;      /* how many times the change is in the second model; or NaN */
} Merge;

/* The same two for one entry; NaN if the adapter does not change it. */
double merge_remainder(const Diff *diff, const DiffEntry *entry);
double merge_scale(const Diff *diff, const DiffEntry *entry);

/* True for an entry that differs by no more than a right merge does. */
bool merge_is_right(const Diff *diff, const DiffEntry *entry);

/* The rest is for the diff's own steps, and does nothing without a `merge`. */

/* If the second is an adapter alone, and the first a model without one inside, the second becomes
 * the first with the adapter applied. */
bool diff_apply_adapter(Diff *diff, Error *error);

/* Gives the diff a `merge`, if its first model has an adapter applied. */
void merge_begin(Diff *diff);

/* `slabs` hold one step of both sides. */
bool merge_add_slabs(const Diff *diff, int entry, const Slab *slabs, MergeSums *sums, Error *error);
void merge_add_part(Diff *diff, int entry, const MergeSums *part);

/* Lets right entries count as close, and reaches the verdict. */
void merge_finish(Diff *diff);

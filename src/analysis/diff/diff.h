/* What differs between two models, which may come from different formats.
 *
 * diff_new pairs the tensors from the headers alone, and diff_compare then reads their values.
 * Once that has returned, any thread may read the result. */
#pragma once

#include "base/progress.h"
#include "base/wide.h"
#include "model/model.h"

typedef struct {
    /* On the paths and aliases of either model. Each may have a slice; none means all. */
    char *const *globs;
    int glob_count;
    char *const *renames; /* each "OLD=NEW" */
    int rename_count;
    double tolerance; /* the relative L2 error that a tensor may have and count as the same */
    const struct Pass *pass; /* set by pass_diff, for which a tolerance of NaN is none given */
} DiffOptions;

/* Sums over pairs of values, a from the first model and b from the second, where both are finite.
 * All zeros has seen none. */
typedef struct {
    int64_t count, changed;
    int64_t broken;    /* changed pairs with a NaN or an infinity; a NaN equals a NaN */
    int64_t nonfinite; /* pairs with one, changed or not */
    Wide a_squares, b_squares, products, gap_squares;
    double widest_gap; /* infinite when a pair is broken */
    int64_t widest_at; /* its first row-major position; only for one tensor that has changed */
} DiffChange;

void change_merge(DiffChange *into, const DiffChange *more);

/* |b - a| / |a|, infinite when a pair is broken. Each is NaN where it has no meaning. */
double change_error(const DiffChange *change);
double change_cosine(const DiffChange *change);
double change_fraction(const DiffChange *change);

typedef enum {
    DIFF_REMOVED, /* only in the first */
    DIFF_ADDED,   /* only in the second */
    DIFF_RESHAPED,
    DIFF_UNREADABLE, /* or one is packed and not decoded, and then `other` is NULL */
    DIFF_PAIRED,     /* of one shape; the values have not been compared */
    DIFF_SAME,
    DIFF_CLOSE, /* changed, within the tolerance */
    DIFF_CHANGED,
    DIFF_STATUSES,
} DiffStatus;

typedef struct {
    DiffStatus status;
    int first, second;  /* tensors of the two models, or NONE */
    const Array *other; /* the second's values, in the first's order; or NULL */
    const char *note;   /* or NULL */
    /* In one model only, but tied to a tensor that both have, or computed on loading. */
    bool harmless;
    bool transposed;        /* `other` is */
    bool may_be_transposed; /* the headers leave it open, so diff_compare asks the values */
    DiffChange change;

    /* Of a pass. There an output of one side only is harmless, and so is a refuted guess. */
    bool by_place; /* the names differ, and the pair is a guess from the order and the shapes */
    bool vanishes; /* a gradient that is zero but for rounding */

    /* Against a conversion to GGUF, a tensor may have an entry for each of its parts. */
    bool is_converted;
    unsigned changes;            /* the converter's, that were undone: see conversion.h */
    const char *parts[2];        /* of the first and the second, as in "expert 2"; NULL for all */
    const Array *own;            /* what is compared of the first; NULL for the tensor as it is */
    const struct Strides *place; /* of `own` in the first's tensor; NULL if it is all of it */
    bool is_sliced;              /* `own` is a slice of what `place` tells of */
    const char *slice;           /* that one, as it was written */
    const struct Meanings *meanings; /* of the axes that it names */
} DiffEntry;

typedef struct {
    const char *old, *new; /* in the first model's names, and in the second's */
    bool inferred;
    int tensors; /* the pairs that it made */
} Rename;

typedef struct {
    const Model *first, *second;
    VEC(DiffEntry)
    entries; /* in the first's order, then those of shared weights, then those added */
    VEC(Rename) renames;
    Messages notes;
    Doubts doubts; /* what was not compared, and then the doubts of both models */
    int counts[DIFF_STATUSES];
    bool compared;
    bool graphs_differ;  /* for the caller to set; it does not count, but is told */
    DiffChange *modules; /* for each module of the first: the sum of all inside */
    DiffChange total;    /* that of the root, without the state that stands aside */
    bool *has_weights;   /* by module of the first, if some state does stand aside; else NULL */
    double tolerance;
    const struct Pass *pass;  /* if it is of one step's values: see pass.h */
    const char *tolerance_of; /* the type whose default that is, or NULL */
    int divergence;           /* of a pass: the first entry beyond the tolerance, or NONE */
    int jump;                 /* one before it whose error stands out from rounding, or NONE */
    struct Merge *merge;      /* if the first has an adapter applied: see merge.h */
    Model *applied; /* is `second`, where that was an adapter: the first with it applied */
    /* Optional: called as each entry has been compared, on any thread but one at a time. */
    void (*on_entry)(void *context, const DiffEntry *entry);
    void *context;
    struct Renamed *renamed[2]; /* private: by side and tensor, for pairing with GGUF; or NULL */
    bool *placed;               /* private: by tensor of the first, for a pass */
    Arena arena;
} Diff;

/* The models must outlive it. Fails for a rename without "=", a glob that matches nothing, and an
 * adapter that does not fit. An entry's second tensor is of the diff's own `second`. */
Diff *diff_new(const Model *first, const Model *second, const DiffOptions *options, Error *error);
void diff_free(Diff *diff); /* takes NULL */

/* Call it once. Fails only when cancelled. */
bool diff_compare(Diff *diff, Progress *progress, Error *error);

/* Judges the changed pairs again, without reading. NaN is the default: 0, or that of a pass. */
void diff_set_tolerance(Diff *diff, double tolerance);

/* False unless the text is a number from 0 up. */
bool diff_parse_tolerance(const char *text, double *tolerance);

/* True when something was added, removed or reshaped, or changed beyond the tolerance. */
bool diff_differs(const Diff *diff);

/* Beside a JAX model's weights, its optimizer's state, counters and other arrays stand aside: they
 * are listed last and left out of the total. They still count as differences. */
bool diff_stands_aside(const Diff *diff, const DiffEntry *entry);

/* The values of the first that `other` is compared with. */
const Array *diff_own_array(const Diff *diff, const DiffEntry *entry);

/* Where its widest gap is in the first's tensor, or NONE if nothing has changed. */
int64_t diff_widest_position(const DiffEntry *entry);

/* Second minus first, in `arena`, indexed as its own array; zero where they are the same NaN or
 * infinity. NULL unless the entry is a pair of readable arrays of numbers with one shape. */
const Array *diff_difference(const Diff *diff, const DiffEntry *entry, Arena *arena);

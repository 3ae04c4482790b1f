/* What two models computed in one step: outputs, inputs and gradients, from live processes and
 * saved runs. A diff of these lists them as they were made, and finds where the models part. */
#pragma once

#include "analysis/diff/diff.h"

typedef enum { INPUTS_UNKNOWN, INPUTS_SAME, INPUTS_DIFFER } InputsVerdict;

/* The stretch of tokens that both batches have. All zeros: the batches end together. */
typedef struct {
    int64_t totals[2]; /* in each side's sequence; 0 if not known */
    int64_t count;
    int64_t after[2]; /* how many of a side's follow the stretch */
    int64_t scored;   /* how many of its last tokens llama.cpp scores; 0 if it scores others */
} SharedTokens;

/* All zeros holds nothing. Each array is by side. */
typedef struct Pass {
    Model *sources[2];
    Model *models[2]; /* what the globs name of those, and the inputs; a file is its own */
    int64_t steps[2]; /* NONE for a file */
    InputsVerdict inputs;
    Error about_inputs;  /* how they differ, or what could not be compared; or "" */
    int converted;       /* the side that llama.cpp computed, if the other is not; or NONE */
    SharedTokens tokens; /* only then */
} Pass;

/* Without globs, a saved run that has outputs and no weights is compared by those. */
void pass_choose_default(const Model *first, const Model *second, DiffOptions *options);

/* True when a glob is such as '*@output', and a source can answer that. */
bool pass_is_named(const Model *first, const Model *second, const DiffOptions *options);

/* Fails, with the way to get them, if outputs or inputs are asked of a file of weights. */
bool pass_check_sources(const Model *first, const Model *second, const DiffOptions *options,
                        Error *error);

/* It waits for the next step of a live process, and of two at the same time. */
bool pass_take(Pass *pass, const Model *first, const Model *second, const DiffOptions *options,
               Progress *progress, Error *error);

/* The pass must outlive the diff. Without a tolerance, that of the types at hand is taken. */
Diff *pass_diff(const Pass *pass, const DiffOptions *options, Error *error);

Pass pass_copy(const Pass *pass);
void pass_free(Pass *pass);

/* True for models that are at different steps, and so may have different weights. Calls that
 * train nothing do not count. */
bool pass_steps_differ(const Pass *pass);

/* The module of the first source that an entry is of, or NONE. */
int pass_module_of(const Diff *diff, const DiffEntry *entry);

/* Hints the steps of long work a bounded way before they are taken, so that a remote source sends
 * while the work computes. One thread takes the steps, in order; it may skip some. */
#pragma once

#include "tensor/array.h"

typedef struct Ahead Ahead;

/* Called at most once for a step, and in their order. */
typedef void AheadNeeds(void *context, int64_t step, Needs *needs);

Ahead *ahead_new(int64_t steps, AheadNeeds *add_needs, void *context);

/* For an array that is read from its start, `run` elements to a step. NULL if it is local. */
Ahead *ahead_of_runs(const Array *array, int64_t run);

/* Call it before each step. These two take NULL. */
void ahead_reach(Ahead *ahead, int64_t step);
void ahead_free(Ahead *ahead);

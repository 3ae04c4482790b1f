/* Sums over tensors. */
#pragma once

#include "model/tensor.h"

/* Tied tensors add to `tensors` and `tied` only; pieces add to nothing. */
typedef struct {
    int64_t elements, by_kind[KIND_COUNT], trainable, tied, bytes;
    int tensors;
    int unfrozen, frozen; /* parameters that are recorded as trainable, and as not */
    int absent, unshaped; /* tensors without values; those of unknown shape, which add nothing */
    int undecoded;        /* tensors that add their stored elements */
} Totals;

void totals_add_tensor(Totals *totals, const Tensor *tensor);

/* The same among some tensors only, of which the first to have a storage is not tied. */
void totals_add_tensor_as(Totals *totals, const Tensor *tensor, bool tied);

void totals_add(Totals *totals, const Totals *more);
bool totals_equal(const Totals *a, const Totals *b);

/* Nothing inside is trainable, and the source says so. */
static inline bool totals_frozen(const Totals *totals) {
    return totals->frozen && !totals->unfrozen;
}

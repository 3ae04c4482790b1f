/* Scans of an array whose storage has its axes in another order, such as a transposed matrix.
 * Row-major order would take a read for every few values, so these follow the storage. */
#pragma once

#include "tensor/stats.h"

/* NULL for an array that is best read in row-major order. */
const Permutation *permuted_find(const Array *array);

/* An array of the same values, for work that does not care where each one lies. */
const Array *permuted_any_order(const Array *array);

/* The permutation of `a` if `b`, which has the same shape, is stored in the same order; or NULL. */
const Permutation *permuted_alike(const Array *a, const Array *b);

/* The row-major position in the array of a position in the storage. */
int64_t permuted_position(const Permutation *permutation, int64_t stored_position);

/* Adds `count` values from position `first` of the storage, which is a multiple of TILE. The
 * positions in `stats` are those of the array. `slab` is scratch. */
bool permuted_add_stats(Stats *stats, Slab *slab, const Permutation *permutation, int64_t first,
                        int64_t count, Error *error);

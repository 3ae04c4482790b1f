/* A sparse tensor, read as the dense one that it stands for. Its stored values are sorted on the
 * first read, and stay in memory. */
#pragma once

#include "tensor/array.h"

/* Formats embed this as their first member. */
typedef struct SparseLayout {
    Array values;          /* readable, and of the dense tensor's type */
    Array indices, starts; /* what `locate` reads; only compressed layouts have starts */
    const char *file;      /* for messages */
    bool sums;             /* values at one position add up; otherwise they are an error */
    /* The row-major position in `dense` of each of the values, or NONE where that is outside. */
    bool (*locate)(const struct SparseLayout *layout, const Array *dense, int64_t *positions,
                   Error *error);
} SparseLayout;

/* Gives an array that has its dtype and shape a reader. The layout must outlive it. */
void sparse_attach(Array *array, Arena *arena, const SparseLayout *layout);

/* All of an array of integers, for the caller to free. */
int64_t *sparse_read_indices(const Array *indices, Error *error);

/* The position among the first `rank` axes of `dense` of the index whose numbers lie `step` apart,
 * or NONE if it is outside. */
int64_t sparse_position(const Array *dense, int rank, const int64_t *index, int64_t step);

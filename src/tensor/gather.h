/* Copies values from one order to another, in memory. */
#pragma once

#include "base/limits.h"
#include "base/memory.h"

typedef struct {
    int64_t count, in_step, out_step; /* steps in values; `in_step` is not negative */
} Stride;

/* For qsort. */
int stride_by_longest_out_step(const void *a, const void *b);

/* Copies a value of `size` bytes for each index on the axes, of which there may be none. */
void gather_values(const Stride *axes, int rank, size_t size, const char *in, char *out);

/* Finds the rows of a matrix that hold only zeros, from slabs that need not end where rows do. */
#pragma once

#include "tensor/slab.h"

/* Of the elements from `start` to `end`. All zeros has seen none. */
typedef struct {
    int64_t count, first; /* among the rows that lie wholly inside */
    int64_t start, end;
    bool head_zero, tail_zero; /* the parts of rows at its two ends */
} DeadRows;

/* What is added follows what was there. `length` is that of a row. */
void dead_rows_add_slab(DeadRows *rows, const Slab *slab, int64_t length);

/* The same for a run that has not been read. It is read into `slab` only if the start of one of
 * its rows is all zeros. */
bool dead_rows_add_run(DeadRows *rows, Slab *slab, const Array *array, int64_t first, int64_t count,
                       Error *error);

void dead_rows_merge(DeadRows *into, const DeadRows *more, int64_t length);

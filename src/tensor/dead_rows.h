/* Finds the rows of a matrix that hold only zeros, from chunks that need not end where rows do. */
#pragma once

#include "tensor/chunk.h"

/* Of the elements from `start` to `end`. All zeros has seen none. */
typedef struct {
    int64_t count, first; /* among the rows that lie wholly inside */
    int64_t start, end;
    bool head_zero, tail_zero; /* the parts of rows at its two ends */
} DeadRows;

/* What is added follows what was there. `length` is that of a row. */
void dead_rows_add_chunk(DeadRows *rows, const Chunk *chunk, int64_t length);
void dead_rows_merge(DeadRows *into, const DeadRows *more, int64_t length);

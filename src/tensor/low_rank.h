/* A weight with a low-rank change, which is added to each window as it is read. */
#pragma once

#include "tensor/array.h"

/* The weight is taken as [matrices, rows, columns], and gains scale × left × right. */
typedef struct {
    const Array *weight;       /* these hold floating-point values */
    const Array *left, *right; /* for each matrix, [rows, rank] and [rank, columns] */
    bool left_is_transposed, right_is_transposed;
    bool is_stack; /* the weight's first axis counts matrices; else there is one */
    int64_t rank;
    double scale;
    const Array *alpha; /* one value that multiplies the scale, or NULL */

    /* DoRA: the length that each row then has, or each column; or NULL. */
    const Array *lengths;
    bool lengths_of_columns;
} LowRank;

/* Keeps the factors that were used last, up to a fixed size, for the views that share it. */
typedef struct FactorCache FactorCache;

FactorCache *factor_cache_new(Arena *arena);

/* Its values are floats. The caller has checked the shapes, and the arrays outlive it. */
const Array *low_rank_view(Arena *arena, FactorCache *cache, const LowRank *change);

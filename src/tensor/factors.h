/* The factors of one matrix of a low-rank change, decoded. Private to low_rank.c and factors.c. */
#pragma once

#include "tensor/low_rank.h"

#include <pthread.h>

typedef struct {
    Reader reader;
    LowRank change;
    int64_t rows, columns;
    FactorCache *cache;
    pthread_mutex_t loading; /* so that threads do not all measure the same weight */
} LowRankView;

typedef struct Factors {
    float *left, *right; /* row-major, with the scale in the left */
    float *gains;        /* DoRA's, by row or by column; or NULL */

    /* The cache's own. */
    const LowRankView *view;
    int64_t matrix, size;
    int users;
    struct Factors *older;
} Factors;

/* From the cache, or else read. Give them back when done. */
Factors *factors_take(LowRankView *view, int64_t matrix, Error *error);
void factors_give_back(Factors *factors);

/* What taking them would read now. */
void factors_add_needs(const LowRankView *view, int64_t matrix, Needs *needs);

/* What the remote store would download for some reads, if nothing of them were cached. */
#pragma once

#include "io/needs.h"

/* How far compressed bytes are to be inflated. */
typedef struct {
    const Compressed *compressed;
    int64_t end;
} Inflation;

/* The sum for several reads. Start as {0}, and end with estimate_finish. */
typedef struct {
    int64_t size;
    bool twice; /* the second pass is free for what is inflated, or fits the cache */
    VEC(Inflation) inflations;
} Estimate;

/* Ranges that lie near each other count with the gaps between them. One in compressed bytes counts
 * with all before it that is not inflated yet, once for all reads. It frees `needs`. */
void estimate_add(Estimate *estimate, Needs *needs);
int64_t estimate_finish(Estimate *estimate);

bool estimate_fits_cache(int64_t bytes);

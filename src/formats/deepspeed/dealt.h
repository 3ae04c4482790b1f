/* Values that were dealt out to the ranks in equal shares, read as if they lay in one piece. */
#pragma once

#include "io/bytes.h"

/* Sizes are in bytes. */
typedef struct {
    Bytes **hands; /* what each rank holds; NULL for one whose file is missing */
    int ranks;
    int64_t offset, share; /* where its share lies in each hand */
    int64_t start, size;   /* the range that is wanted of the shares, laid end to end */
} Deal;

/* The lowest rank that lacks what the range needs of it, or NONE. It is `ranks` for a range that
 * goes on past the last. */
int deal_find_gap(const Deal *deal);

/* How many ranks hold some of the range. */
int deal_count_ranks(const Deal *deal);

/* The range, which has no gap. The hands must last as long as the arena. */
Bytes *deal_open(const Deal *deal, Arena *arena, const char *name);

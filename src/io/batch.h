/* Reads that are known beforehand, fetched together. Remote bytes are hinted, and their store does
 * the rest. Local ranges that lie near each other are read in one piece, since a slow disk takes as
 * long for a short read, and this thread's reads of them then come from memory. */
#pragma once

#include "io/needs.h"

/* Start with zeros, and fill `needs`. */
typedef struct Batch {
    Needs needs;

    VEC(struct Held) held; /* by source and offset */
    char *memory;
    struct Batch *outer;
} Batch;

/* Fails as a read would. End it either way, on the same thread, and inner ones first. */
bool batch_begin(Batch *batch, Error *error);
void batch_end(Batch *batch);

/* For bytes.c: false unless a batch of this thread holds the range. */
bool batch_read(const Bytes *bytes, int64_t offset, void *out, size_t size);

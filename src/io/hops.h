/* ONNX, tar and pickles keep a short header before each large content, and only that header says
 * where the next one is: a round trip for each. But layers repeat, and so do the distances between
 * their headers. This follows a reader's hops, and hints where the next ones will land if the
 * pattern holds. A wrong guess costs a few small reads, and changes no result. */
#pragma once

#include "io/bytes.h"

enum { HOP_BYTES = 32 << 10 }; /* a shorter skip is no hop */

/* All zeros is a new one. */
typedef struct {
    int64_t start, end; /* of what was read since the last hop */
    struct HopHistory *history;
} Hops;

/* Call it before each read, with a range inside `bytes`. */
void hops_note(Hops *hops, Bytes *bytes, int64_t offset, int64_t size);

void hops_free(Hops *hops);

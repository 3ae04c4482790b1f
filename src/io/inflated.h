/* Filtered ranges of files as plain bytes, which any thread may read at any offset. A small one is
 * inflated whole. A large one is a stream, which is inflated as far as reads reach. What was
 * inflated waits in a spool (spool.h), so one pass inflates each byte once. */
#pragma once

#include "io/filters.h"
#include "io/needs.h"

typedef struct Inflations Inflations;

/* It lives in `arena`. */
Inflations *inflations_new(Arena *arena);

typedef struct {
    Bytes *bytes;
    int64_t offset, size; /* inside `bytes` */
    int64_t plain_size;   /* not 0 */
    Pipeline pipeline;
} Filtered;

/* Whether it is inflated a part at a time. Any other takes all of its size in memory at once. */
bool filtered_is_stream(const Filtered *filtered);

/* Reads nothing yet. The plain bytes of a stream live as long as `inflations`, and others until
 * they are closed. A read's error does not name the file, unless the file itself failed. */
Bytes *inflated_open(Inflations *inflations, const Filtered *filtered);
void inflated_close(Bytes *plain);

/* Whether all of it can be read without its file. */
bool inflated_is_at_hand(Bytes *plain);

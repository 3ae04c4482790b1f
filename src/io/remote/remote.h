/* The store of a host's files. It merges near ranges, keeps many requests in flight, and holds what
 * it has fetched within a bound. What is read as headers is also kept on disk, by its version. */
#pragma once

#include "io/remote/host.h"

enum {
    REMOTE_MERGED_GAP = 32 << 10, /* between hints, that is fetched to save a request */
    REMOTE_MISS_BYTES = 64 << 10, /* that are fetched for a short read without a hint */
    REMOTE_PIECE_BYTES = 2 << 20, /* the longest request */
};

/* It takes the host, and frees it with the last store that uses it. */
Store *remote_store_new(Arena *arena, Host *host);
